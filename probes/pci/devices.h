#pragma once

#include <libudev.h>

#include <memory>
#include <string>
#include <vector>

#include "probes/pci/device_facts.h"
#include "probes/probe.h"

namespace slicewatch {

// Reads the PCI bus through libudev. Never opens a device node, because a concurrent open of a TPU makes a starting job
// fail. udev events only reduce latency: a container receives none.
class DeviceProbe : public Probe<DeviceFacts> {
 public:
  // Skips the full scan, which takes tens of milliseconds on a large host, if nothing appears to have changed.
  void read(const Input& input, const Publish& publish) override;
  int get_event_descriptor() const override;
  void consume_events() override;

 private:
  // Called by the first read, because libudev objects are bound to one thread.
  void start_monitor();

  std::shared_ptr<udev> context_;
  std::shared_ptr<udev_monitor> monitor_;  // null if events are unavailable
  DeviceFacts facts_;
  std::vector<std::string> device_names_;  // of all PCI functions and device nodes at the last full scan
  int reads_until_full_scan_ = 0;
};

}  // namespace slicewatch
