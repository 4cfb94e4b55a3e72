#include "os/state_dir.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace slicewatch {
namespace {

constexpr std::string_view kLockFileName = "running";

Path get_system_state_dir(std::string_view program) { return fmt::format("/var/lib/slicewatch-{}", program); }

}  // namespace

StateDir::StateDir(Path path) : path_(std::move(path)) {
  make_private_directory(path_);
  const Path lock_path = path_ / kLockFileName;
  lock_file_ = FileDescriptor(open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock_file_) throw_errno("open", lock_path);
  struct flock write_lock{.l_type = F_WRLCK};
  if (fcntl(lock_file_.get(), F_OFD_SETLK, &write_lock) != 0) {
    if (errno != EAGAIN && errno != EACCES) throw_errno("lock", lock_path);
    throw std::runtime_error(fmt::format("the state directory {} is in use by another process", path_.string()));
  }
  if (ftruncate(lock_file_.get(), 0) != 0) throw_errno("write", lock_path);
}

void StateDir::publish_url(std::string_view urls) {
  // One write, padded to the longest length so far, so that a reader never sees empty or partial content.
  published_bytes_ = std::max(published_bytes_, urls.size());
  const std::string text = fmt::format("{:\n<{}}", urls, published_bytes_);
  if (pwrite(lock_file_.get(), text.data(), text.size(), 0) < 0) throw_errno("write", path_ / kLockFileName);
}

std::optional<std::string> read_published_url(const Path& state_dir) {
  // Requires the lock to be held: after a crash the file remains, and another process may be using the port.
  const FileDescriptor file(open((state_dir / kLockFileName).c_str(), O_RDONLY | O_CLOEXEC));
  struct flock lock{.l_type = F_RDLCK};
  if (!file || fcntl(file.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  std::string url = read_trimmed_file(state_dir / kLockFileName);
  return url.empty() ? std::nullopt : std::optional(url);
}

Path get_default_state_dir(std::string_view program) {
  return geteuid() == 0 ? get_system_state_dir(program) : list_candidate_state_dirs(program).front();
}

std::vector<Path> list_candidate_state_dirs(std::string_view program) {
  std::vector<Path> paths;
  if (const auto home = get_xdg_directory("XDG_STATE_HOME", ".local/state"))
    paths.push_back(*home / "slicewatch" / program);
  paths.push_back(get_system_state_dir(program));
  return paths;
}

std::optional<Path> get_xdg_directory(const char* variable, std::string_view fallback) {
  if (Path configured = get_environment_variable(variable); configured.is_absolute()) return configured;
  if (const Path home = get_environment_variable("HOME"); home.is_absolute()) return home / fallback;
  return std::nullopt;
}

std::string get_environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace slicewatch
