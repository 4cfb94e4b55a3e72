#include "protocol/json_writer.h"

#include <algorithm>

#include "protocol/json_builder.h"

namespace slicewatch {

JsonWriter& JsonWriter::add_value(std::string_view text) {
  const auto needs_no_escape = [](unsigned char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (!std::ranges::all_of(text, needs_no_escape)) return add_document(text);
  if (std::exchange(needs_comma_, true)) text_ += ',';
  text_ += '"';
  text_ += text;
  text_ += '"';
  return *this;
}

JsonWriter& JsonWriter::add_raw(std::string_view json) {
  if (std::exchange(needs_comma_, true)) text_ += ',';
  text_ += json;
  return *this;
}

JsonWriter& JsonWriter::add_key(std::string_view name) {
  add_value(name);
  text_ += ':';
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::add_members(const Json& object) {
  const std::string text = dump_json(object);
  return add_raw(std::string_view(text).substr(1, text.size() - 2));
}

}  // namespace slicewatch
