#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "os/files.h"
#include "protocol/json.h"

namespace slicewatch {

// One JSON value that the agent saves for its next start. Read and write errors are only logged, because monitoring
// must continue without the file.
class StateFile {
 public:
  enum class Lifetime : std::uint8_t { kCurrentBoot, kPersistent };

  // If `state_dir` is empty, nothing is loaded or saved.
  StateFile(const Path& state_dir, std::string_view name, Lifetime lifetime, bool is_writable);

  // Calls `consume_value` if a value is saved. `consume_value` may throw to reject the value.
  void load_value(const std::function<void(const Json&)>& consume_value) const;
  // Returns false if the write failed.
  bool save_value(const Json& value);

 private:
  Path path_;
  Lifetime lifetime_;
  bool is_writable_;
  bool is_failing_ = false;
};

}  // namespace slicewatch
