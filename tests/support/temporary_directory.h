#pragma once

#include <string_view>

#include "os/files.h"

namespace slicewatch {

// The destructor removes the directory recursively.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const Path& get_path() const { return path_; }
  Path operator/(std::string_view name) const { return path_ / name; }

 private:
  Path path_;
};

// Creates missing parent directories, and returns `path`.
Path write_file(const Path& path, std::string_view content);
std::string read_file(const Path& path);

}  // namespace slicewatch
