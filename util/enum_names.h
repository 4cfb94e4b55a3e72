#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "util/error.h"
#include "util/text.h"

namespace slicewatch {

// Each enum declares `get_enum_names(Enum)` in its namespace, which returns the public names in enumerator order.

template <typename Enum>
constexpr std::string_view to_string(Enum value) {
  return get_enum_names(Enum{}).at(static_cast<std::size_t>(value));
}

template <typename Enum>
Enum parse_enum(std::string_view text) {
  constexpr auto kNames = get_enum_names(Enum{});
  const auto index = static_cast<std::size_t>(std::ranges::find(kNames, text) - kNames.begin());
  if (index == kNames.size()) throw InputError("{} is not one of {}", quote_text(text), fmt::join(kNames, ", "));
  return static_cast<Enum>(index);
}

template <typename... Names>
constexpr std::array<std::string_view, sizeof...(Names)> make_string_array(Names... names) {
  return {names...};
}

}  // namespace slicewatch
