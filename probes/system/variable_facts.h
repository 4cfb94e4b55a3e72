#pragma once

#include <map>
#include <string>
#include <string_view>

#include "util/text.h"

namespace slicewatch {

// Environment variables or metadata values, by name. An empty value is equivalent to an absent value.
using Variables = std::map<std::string, std::string, std::less<>>;

inline std::string_view get_value_or_empty(const Variables& variables, std::string_view name) {
  const auto entry = variables.find(name);
  return entry == variables.end() ? std::string_view{} : entry->second;
}

// Parses the `KEY: 'value'` lines of the tpu-env metadata attribute or of an NVIDIA file in /proc. Skips other lines.
inline Variables parse_colon_lines(std::string_view text) {
  Variables variables;
  for (const auto line : split(text, '\n')) {
    const auto colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    variables.emplace(trim(line.substr(0, colon)), trim(line.substr(colon + 1), " \t'\""));
  }
  return variables;
}

}  // namespace slicewatch
