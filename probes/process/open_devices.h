#pragma once

#include <sys/types.h>

#include <optional>
#include <unordered_map>

#include "os/files.h"

namespace slicewatch {

// Finds the device number of another process's descriptor, independent of the path that was opened. A stat call can
// hang on a network file system, so the descriptor's mount is read from /proc first and only local mounts are queried.
class OpenDeviceReader {
 public:
  // `directory` is the directory of a process or thread: "/proc/7" or "/proc/7/task/8".
  void select_process(Path directory);
  // Returns nullopt unless `descriptor` is a character device on a local file system.
  std::optional<dev_t> read_device_number(std::string_view descriptor);
  // Call this periodically, because the kernel reuses mount ids.
  void clear_mount_cache();

 private:
  bool is_local_mount(int mount_id);
  void read_mounts(const Path& process_directory);

  Path process_directory_;
  std::unordered_map<int, bool> is_local_by_mount_id_;
  bool has_read_process_mounts_ = false;
  bool has_read_host_mounts_ = false;
};

}  // namespace slicewatch
