#include "probes/process/open_devices.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "util/enum_names.h"
#include "util/text.h"

namespace slicewatch {
namespace {

// These file systems keep the attributes of an open file in memory.
constexpr auto kLocalFileSystems = make_string_array("devtmpfs", "tmpfs", "ramfs", "rootfs", "ext2", "ext3", "ext4",
                                                     "xfs", "btrfs", "f2fs", "zfs", "overlay", "squashfs", "erofs");
constexpr std::size_t kMaxMountTableBytes = std::size_t{16} << 20U;

// Returns -1 if `text` does not start with a number.
int parse_mount_id(std::string_view text) {
  int mount_id = -1;
  std::from_chars(text.data(), text.data() + text.size(), mount_id);
  return mount_id;
}

// The mount id is on the third line, so one short read is sufficient.
int read_mount_id(const Path& fdinfo) {
  constexpr std::string_view kKey = "mnt_id:\t";
  const FileDescriptor file(open(fdinfo.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 128> buffer{};
  const std::string_view text(buffer.data(),
                              file ? std::max<ssize_t>(0, read(file.get(), buffer.data(), buffer.size())) : 0);
  return text.contains(kKey) ? parse_mount_id(text.substr(text.find(kKey) + kKey.size())) : -1;
}

}  // namespace

void OpenDeviceReader::select_process(Path directory) {
  process_directory_ = std::move(directory);
  has_read_process_mounts_ = false;
}

std::optional<dev_t> OpenDeviceReader::read_device_number(std::string_view descriptor) {
  const int mount_id = read_mount_id(process_directory_ / "fdinfo" / descriptor);
  if (mount_id < 0 || !is_local_mount(mount_id)) return std::nullopt;
  // The descriptor may have been reused since the check. With AT_STATX_DONT_SYNC, NFS and FUSE use cached attributes.
  struct statx status{};
  if (statx(AT_FDCWD, (process_directory_ / "fd" / descriptor).c_str(), AT_STATX_DONT_SYNC, STATX_TYPE, &status) != 0 ||
      !S_ISCHR(status.stx_mode))
    return std::nullopt;
  return makedev(status.stx_rdev_major, status.stx_rdev_minor);
}

void OpenDeviceReader::clear_mount_cache() {
  is_local_by_mount_id_.clear();
  has_read_host_mounts_ = false;
}

bool OpenDeviceReader::is_local_mount(int mount_id) {
  if (!is_local_by_mount_id_.contains(mount_id) && !std::exchange(has_read_process_mounts_, true))
    read_mounts(process_directory_);
  // The mount table of a process in a chroot omits the mount that contains its root directory.
  if (!is_local_by_mount_id_.contains(mount_id) && !std::exchange(has_read_host_mounts_, true)) {
    read_mounts("/proc/1");
    read_mounts("/proc/self");
  }
  const auto mount = is_local_by_mount_id_.find(mount_id);
  return mount != is_local_by_mount_id_.end() && mount->second;
}

void OpenDeviceReader::read_mounts(const Path& process_directory) {
  // Unambiguous, because spaces in mountinfo paths are escaped.
  constexpr std::string_view kTypeSeparator = " - ";
  const std::string table = try_read_file(process_directory / "mountinfo", kMaxMountTableBytes).value_or("");
  for (const std::string_view line : split(table, '\n')) {
    if (!line.contains(kTypeSeparator)) continue;
    const std::string_view mount_fields = line.substr(line.find(kTypeSeparator) + kTypeSeparator.size());
    is_local_by_mount_id_[parse_mount_id(line)] =
        std::ranges::contains(kLocalFileSystems, mount_fields.substr(0, mount_fields.find(' ')));
  }
}

}  // namespace slicewatch
