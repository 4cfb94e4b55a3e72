#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "os/files.h"

namespace slicewatch {

// Declares a setting once for its key in the file, its flag and its environment variable.
// Each source passes the value as text to `apply`, which throws InputError if the value is invalid.
struct Setting {
  std::string key;  // "state_dir", or "slice.name" for a key in a table
  std::function<void(std::string_view value)> apply;
  std::string value_name;
  std::string help;      // if non-empty, the setting also has a flag (--state-dir) and an environment variable
  std::string variable;  // overrides the default variable name (SLICEWATCH_STATE_DIR)
  // Used instead of `apply` for a table with user-defined keys.
  std::function<void(std::string_view key, std::string_view value)> apply_entry;
  bool negated_flag = false;  // the flag is --no-KEY, which takes no value and sets "false"
};

// Returns a function that assigns `parse(text)` to `target`.
template <typename Target, typename Parse>
auto make_setter(Target& target, Parse parse) {
  return [&target, parse](std::string_view text) { target = parse(text); };
}

// Applies each key of a TOML file. Throws an InputError that names the file and line.
void apply_settings_file(const std::vector<Setting>& settings, const Path& file);

}  // namespace slicewatch
