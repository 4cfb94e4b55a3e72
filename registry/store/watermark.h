#pragma once

#include <mutex>

#include "os/files.h"
#include "registry/store/checksums.h"

namespace slicewatch {

// A copy, in the state directory, of the newest commit record that this machine has read or written. A store with an
// older commit has lost acknowledged changes. The file is written after the commit and without fsync, so it can be
// older than the store but never newer. Thread-safe.
class Watermark {
 public:
  explicit Watermark(const Path& state_dir);

  CommitRecord get_commit() const;
  // Ignores a commit that is not newer. A failure to write the file is logged.
  void record_commit(const CommitRecord& commit);
  // Call it when the registry switches to another store. Keeps the highest fencing token (`CommitRecord::fence`).
  void clear_sequence();
  // Starts writing the file to the disk, without waiting.
  void start_writeback();

 private:
  void write_file();

  Path path_;
  mutable std::mutex mutex_;
  CommitRecord commit_;
  FileDescriptor file_;
  bool is_dirty_ = false;
  bool is_failing_ = false;
};

// Throws DamagedStoreError if `stored_sequence` is below `watermark_sequence`.
void check_no_commit_lost(std::string_view store_name, std::int64_t stored_sequence, std::int64_t watermark_sequence);

}  // namespace slicewatch
