#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "os/files.h"

namespace slicewatch {

// A program's private state directory, locked against a second instance for the lifetime of this object.
class StateDir {
 public:
  // Creates the directory if necessary. Throws std::runtime_error if another process holds the lock.
  explicit StateDir(Path path);

  Path operator/(std::string_view name) const { return path_ / name; }
  // Writes `urls` to the lock file for local clients: this program's URL, then its peers' URLs, comma-separated.
  void publish_url(std::string_view urls);

 private:
  Path path_;
  FileDescriptor lock_file_;
  std::size_t published_bytes_ = 0;
};

// Returns the value passed to `publish_url` by the process that holds the lock on `state_dir`, if any.
std::optional<std::string> read_published_url(const Path& state_dir);

// `program` is "registry" or "agent". The directory is under /var/lib for root, and under XDG_STATE_HOME otherwise.
Path get_default_state_dir(std::string_view program);
// Returns the directories to search for a local program's state: the user's directory, then the system directory.
std::vector<Path> list_candidate_state_dirs(std::string_view program);

// Returns `$variable`, or else `$HOME/fallback`, following the XDG Base Directory Specification.
std::optional<Path> get_xdg_directory(const char* variable, std::string_view fallback);
// Returns an empty string if the variable is unset.
std::string get_environment_variable(const char* name);

}  // namespace slicewatch
