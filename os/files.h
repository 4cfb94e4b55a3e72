#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace slicewatch {

using Path = std::filesystem::path;

class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// Throws std::system_error for the current errno: "cannot ACTION PATH: cause".
[[noreturn]] void throw_errno(std::string_view action, const Path& path);
std::string get_errno_message();

inline constexpr std::size_t kMaxFileBytes = 1 << 20;

// Both return nullopt and set errno on failure. A file larger than `max_bytes` fails with EFBIG.
std::optional<std::string> try_read_file(const Path& path, std::size_t max_bytes = kMaxFileBytes);
std::optional<std::vector<std::string>> try_list_directory(const Path& path);
// Returns an empty vector on failure.
std::vector<std::string> list_directory(const Path& path);
// Returns an empty string on failure.
std::string read_trimmed_file(const Path& path);
// Returns the last component of the symlink's target, or an empty string on failure.
std::string read_link_basename(const Path& path);

// For user-supplied input. Both throw InputError.
std::string read_input_file(const Path& path, std::size_t max_bytes = kMaxFileBytes);
std::string read_standard_input(std::size_t max_bytes = kMaxFileBytes);

// The following functions throw std::system_error.
void make_private_directory(const Path& path);
enum class Durability : std::uint8_t { kUnsynced, kSynced };
// Replaces the file atomically, with mode 0600. kSynced also calls fsync, so the file survives a power failure.
void write_private_file(const Path& path, std::string_view content, Durability durability = Durability::kSynced);
// Replaces the file atomically, with mode 0644. The temporary file is a dotfile, so directory readers skip it.
void write_public_file(const Path& path, std::string_view content);
void rename_durably(const Path& from, const Path& to);

}  // namespace slicewatch
