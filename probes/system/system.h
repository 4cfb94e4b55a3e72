#pragma once

#include <string>

#include "probes/probe.h"
#include "probes/system/system_facts.h"
#include "probes/system/variable_facts.h"

namespace slicewatch {

SystemFacts read_system_facts();
MachineIdentity read_machine_identity();
std::string read_boot_id();
// Returns the environment variables that can describe a TPU slice, without surrounding whitespace and quotes.
Variables read_tpu_environment();

// The input is true if the settings or the metadata provide the host's address.
class SystemProbe : public Probe<SystemFacts, bool> {
 public:
  void read(const bool& has_declared_address, const Publish& publish) override;
  // Less than `period` at first, because the address and the host name can be assigned after the agent starts.
  Millis get_next_delay(Millis period) override;

 private:
  bool has_address_ = false;
  Millis retry_delay_{1000};
};

}  // namespace slicewatch
