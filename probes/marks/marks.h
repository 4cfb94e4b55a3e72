#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "os/files.h"
#include "probes/marks/mark_facts.h"
#include "probes/probe.h"

namespace slicewatch {

// The write time of one version of a mark file. It is computed once per version, so that a later step of the wall clock
// neither expires the mark nor changes its order relative to kernel log records.
struct MarkTimestamp {
  std::int64_t modified_ms = 0;  // Unix time; identifies the version
  std::int64_t written_ms = 0;   // on the boot clock
  bool was_observed = false;     // the version appeared after the first scan
  bool was_in_future = false;    // `modified_ms` was in the future at the first scan, so `written_ms` is an upper bound

  bool operator==(const MarkTimestamp&) const = default;
};
using MarkTimestamps = std::map<std::string, MarkTimestamp>;  // by path

// Reads the mark files in the input directories, which need not exist. The timestamps are saved because they cannot be
// recomputed after a step of the wall clock.
class MarkProbe : public StatefulProbe<MarkFacts, std::vector<Path>, MarkTimestamps> {
 public:
  // Returns the unexpired marks. A file that is being rewritten keeps its result from the previous scan.
  const MarkFacts& scan_directories(const std::vector<Path>& directories, Time now, WallTime wall_time);

  void read(const Input& directories, const Publish& publish) override;

 private:
  struct Scan {
    Time now;
    WallTime wall_time;
    MarkTimestamps timestamps;
  };

  MarkTimestamp compute_timestamp(const Path& path, WallTime modified_time, const Scan& scan) const;
  // Throws InputError.
  std::optional<MarkFile> read_mark(const Path& path, Scan& scan) const;

  MarkFacts facts_;
  std::optional<Millis> clock_offset_;  // wall time minus boot time at the previous scan
};

}  // namespace slicewatch
