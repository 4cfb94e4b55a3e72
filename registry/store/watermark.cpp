#include "registry/store/watermark.h"

#include <fcntl.h>
#include <unistd.h>

#include "os/log.h"

namespace slicewatch {

Watermark::Watermark(const Path& state_dir) : path_(state_dir / "last-commit") {
  const auto text = try_read_file(path_);
  try {
    if (text) commit_ = CommitRecord::decode(*text);
  } catch (const InputError& error) {
    log_warning("ignoring {}, so commits that the store has lost cannot be detected: {}", path_.string(), error.what());
  }
}

CommitRecord Watermark::get_commit() const {
  const std::scoped_lock lock(mutex_);
  return commit_;
}

void Watermark::record_commit(const CommitRecord& commit) {
  const std::scoped_lock lock(mutex_);
  if (commit.sequence <= commit_.sequence) return;
  commit_ = {commit.sequence, std::max(commit.fence, commit_.fence)};
  write_file();
}

void Watermark::clear_sequence() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(commit_.sequence, 0) != 0) write_file();
}

void Watermark::start_writeback() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(is_dirty_, false)) sync_file_range(file_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
}

void Watermark::write_file() {
  const std::string text = commit_.encode();
  try {
    if (!file_) {
      // Later writes overwrite one sector in place, which needs no free space.
      write_private_file(path_, text);
      file_ = FileDescriptor(open(path_.c_str(), O_WRONLY | O_CLOEXEC));
    }
    if (pwrite(file_.get(), text.data(), text.size(), 0) < 0) throw_errno("write", path_);
    is_dirty_ = true;
    is_failing_ = false;
  } catch (const std::system_error& error) {
    if (!std::exchange(is_failing_, true)) log_warning("{}", error.what());
  }
}

void check_no_commit_lost(std::string_view store_name, std::int64_t stored_sequence, std::int64_t watermark_sequence) {
  if (stored_sequence >= watermark_sequence) return;
  throw DamagedStoreError(
      fmt::format("{} has lost acknowledged changes: its last commit is {}, but this registry has recorded commit {}",
                  store_name, stored_sequence, watermark_sequence));
}

}  // namespace slicewatch
