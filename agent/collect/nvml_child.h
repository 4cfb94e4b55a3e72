#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "os/files.h"
#include "probes/nvidia/nvml_facts.h"
#include "util/time.h"

namespace slicewatch {

// Call this first in main. If this process is an NVML child, it queries NVML and exits.
void run_if_nvml_child(int argc, char** argv);

// A child process of this executable that queries NVML. The child writes each GPU's reading as soon as it is available,
// so a hung GPU does not delay the other readings.
class NvmlChild {
 public:
  // The child keeps `inherited_descriptor` open until it exits. Throws std::system_error.
  NvmlChild(const std::string& library, const std::vector<std::string>& addresses,
            const FileDescriptor& inherited_descriptor);
  NvmlChild(const NvmlChild&) = delete;
  NvmlChild& operator=(const NvmlChild&) = delete;
  // Terminates the child and waits for its exit, which blocks indefinitely if the child is hung in the driver.
  ~NvmlChild();

  // Reads the child's output until `deadline`. Returns true if the child has exited.
  bool wait_for_exit(Time deadline);
  const NvmlFacts& get_facts() const { return facts_; }

 private:
  void process_line(std::string_view line);

  pid_t pid_ = 0;
  FileDescriptor result_pipe_;
  std::string unparsed_output_;
  NvmlFacts facts_;
};

}  // namespace slicewatch
