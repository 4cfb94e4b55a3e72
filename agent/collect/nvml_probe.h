#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/report/facts.h"
#include "os/files.h"
#include "probes/probe.h"

namespace slicewatch {

struct NvmlInput {
  std::vector<std::string> addresses;
  Path configured_library;
  bool is_metadata_pending = false;
  bool is_gke_node = false;
};

NvmlInput select_nvml_input(const Facts& facts);

struct NvmlState {
  NvmlFacts facts;
  Time update_time;
  Millis typical_duration{};  // of one child process

  bool operator==(const NvmlState&) const = default;
};

// Queries NVML in one child process per read, and publishes partial results if the child exceeds its timeout. The
// results are saved because NVML can take seconds to initialize, during which a restart would make the slice uncertain.
class NvmlProbe : public StatefulProbe<NvmlFacts, NvmlInput, NvmlState> {
 public:
  NvmlProbe(const Path& state_dir, bool creates_lock_file)
      : lock_path_(state_dir / "nvml.lock"), creates_lock_file_(creates_lock_file) {}

  void read(const NvmlInput& input, const Publish& publish) override;
  Millis get_next_delay(Millis period) override { return is_waiting_for_metadata_ ? Millis(100) : period; }
  void restore_state(NvmlState state, const Publish& publish) override;

 private:
  void run_child(const std::string& library, const std::vector<std::string>& addresses, const Publish& publish);
  FileDescriptor acquire_lock(Time stall_time, const Publish& publish);
  // Returns the merged facts. A GPU that is missing from `new_facts` keeps its reading, with `is_current` cleared.
  const NvmlFacts& merge_facts(NvmlFacts new_facts, bool is_stalled);

  Path lock_path_;
  bool creates_lock_file_;
  Millis previous_duration_ = std::chrono::minutes(1);
  std::optional<Time> first_read_time_;
  bool is_waiting_for_metadata_ = false;
};

}  // namespace slicewatch
