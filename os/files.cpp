#include "os/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "util/error.h"
#include "util/text.h"

namespace slicewatch {
namespace {

std::optional<std::string> read_to_end(int fd, std::size_t max_bytes) {
  std::string content;
  std::array<char, 4096> buffer{};
  while (content.size() <= max_bytes) {
    const ssize_t bytes_read = read(fd, buffer.data(), buffer.size());
    if (bytes_read == 0) return content;
    if (bytes_read > 0) content.append(buffer.data(), bytes_read);
    if (bytes_read < 0 && errno != EINTR) return std::nullopt;
  }
  errno = EFBIG;
  return std::nullopt;
}

void sync_parent_directory(const Path& path) {
  const Path parent = std::filesystem::absolute(path).parent_path();
  const FileDescriptor directory(open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory || fsync(directory.get()) != 0) throw_errno("sync", parent);
}

FileDescriptor write_temporary_file(const Path& path, std::string_view content, mode_t mode) {
  FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode));
  if (!file || fchmod(file.get(), mode) != 0) throw_errno("create", path);
  while (!content.empty()) {
    const ssize_t bytes_written = write(file.get(), content.data(), content.size());
    if (bytes_written < 0 && errno != EINTR) throw_errno("write", path);
    content.remove_prefix(std::max<ssize_t>(bytes_written, 0));
  }
  return file;
}

}  // namespace

FileDescriptor::~FileDescriptor() {
  // Preserves errno, because callers read it after this destructor has run.
  const int saved_errno = errno;
  if (fd_ >= 0) close(fd_);
  errno = saved_errno;
}

void throw_errno(std::string_view action, const Path& path) {
  const int saved_errno = errno;
  throw std::system_error(saved_errno, std::generic_category(), fmt::format("cannot {} {}", action, path.string()));
}

std::string get_errno_message() { return std::generic_category().message(errno); }

std::optional<std::string> try_read_file(const Path& path, std::size_t max_bytes) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? read_to_end(file.get(), max_bytes) : std::nullopt;
}

std::optional<std::vector<std::string>> try_list_directory(const Path& path) {
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) return std::nullopt;
  std::vector<std::string> names;
  while (const dirent* entry = readdir(directory)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  closedir(directory);
  return names;
}

std::vector<std::string> list_directory(const Path& path) {
  return try_list_directory(path).value_or(std::vector<std::string>{});
}

std::string read_trimmed_file(const Path& path) { return std::string(trim(try_read_file(path).value_or(""))); }

std::string read_link_basename(const Path& path) {
  std::array<char, 512> target{};
  const ssize_t length = std::max<ssize_t>(0, readlink(path.c_str(), target.data(), target.size()));
  return std::string(get_last_segment({target.data(), static_cast<std::size_t>(length)}, '/'));
}

std::string read_input_file(const Path& path, std::size_t max_bytes) {
  auto content = try_read_file(path, max_bytes);
  if (!content) throw InputError("cannot read {}: {}", path.string(), get_errno_message());
  return std::move(*content);
}

std::string read_standard_input(std::size_t max_bytes) {
  auto content = read_to_end(STDIN_FILENO, max_bytes);
  if (!content) throw InputError("cannot read the standard input: {}", get_errno_message());
  return std::move(*content);
}

void make_private_directory(const Path& path) {
  std::error_code error;
  const bool was_created = std::filesystem::create_directories(path, error);
  if (error) throw std::system_error(error, "cannot create the directory " + path.string());
  if (!was_created) return;
  if (chmod(path.c_str(), 0700) != 0) throw_errno("set the mode of", path);
  sync_parent_directory(path);
}

void write_private_file(const Path& path, std::string_view content, Durability durability) {
  const Path temporary_path = path.string() + ".new";
  const FileDescriptor file = write_temporary_file(temporary_path, content, 0600);
  if (durability == Durability::kUnsynced) {
    std::filesystem::rename(temporary_path, path);
    return;
  }
  if (fsync(file.get()) != 0) throw_errno("write", temporary_path);
  rename_durably(temporary_path, path);
}

void write_public_file(const Path& path, std::string_view content) {
  const Path temporary_path = path.parent_path() / ('.' + path.filename().string());
  write_temporary_file(temporary_path, content, 0644);
  std::filesystem::rename(temporary_path, path);
}

void rename_durably(const Path& from, const Path& to) {
  if (rename(from.c_str(), to.c_str()) != 0) throw_errno("create", to);
  sync_parent_directory(to);
}

}  // namespace slicewatch
