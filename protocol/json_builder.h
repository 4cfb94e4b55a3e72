#pragma once

// Includes all of nlohmann/json, for source files that build or store documents. It is slow to compile, so headers
// include "protocol/json.h" instead.

#include <nlohmann/json.hpp>
#include <optional>

#include "protocol/json.h"

namespace slicewatch {

template <typename Value>
Json to_nullable_json(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

inline Json to_nullable_json(const std::string& text) { return text.empty() ? Json() : Json(text); }

// Returns `thousandths` / 1000, as a JSON integer if it is exact, for clients that reject 1.0 as an integer.
inline Json thousandths_to_json(std::int64_t thousandths) {
  return thousandths % 1000 == 0 ? Json(thousandths / 1000) : Json(static_cast<double>(thousandths) / 1000);
}

template <typename Range, typename Encode>
Json to_json_array(const Range& items, const Encode& encode) {
  Json::array_t array;
  array.reserve(items.size());
  for (const auto& item : items) array.push_back(encode(item));
  return array;
}

}  // namespace slicewatch
