#pragma once

#include <optional>
#include <string_view>

#include "os/files.h"
#include "probes/kernel/kernel_log_facts.h"
#include "probes/probe.h"

namespace slicewatch {

// Parses the text of one log record. A "fallen off the bus" message without an Xid number is returned as Xid 79.
std::optional<Xid> parse_xid(std::string_view message);

// Follows /dev/kmsg from its oldest record. Unlike NVML events, the log needs no open GPU handle and includes errors
// from before the agent started. The results are saved because the kernel's ring buffer overwrites old records.
class KernelLogProbe : public StatefulProbe<KernelLogFacts, std::monostate, KernelLogFacts> {
 public:
  void read(const Input& input, const Publish& publish) override;

 private:
  FileDescriptor log_;
};

}  // namespace slicewatch
