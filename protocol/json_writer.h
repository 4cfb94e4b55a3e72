#pragma once

#include <concepts>
#include <optional>
#include <string>

#include "protocol/json.h"

namespace slicewatch {

// Writes JSON directly to a string, in call order. Use it for per-host output, where building a Json document is five
// times slower. Strings that need escaping are delegated to nlohmann/json.
class JsonWriter {
 public:
  JsonWriter& add_value(std::string_view text);
  JsonWriter& add_value(std::nullopt_t /*null*/) { return add_raw("null"); }
  JsonWriter& add_value(std::same_as<bool> auto flag) { return add_raw(flag ? "true" : "false"); }
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  JsonWriter& add_value(Integer number) {
    const fmt::format_int digits(number);
    return add_raw({digits.data(), digits.size()});
  }
  template <typename Value>
  JsonWriter& add_value(const std::optional<Value>& optional_value) {
    return optional_value ? add_value(*optional_value) : add_value(std::nullopt);
  }
  JsonWriter& add_string_or_null(std::string_view text) {
    return text.empty() ? add_value(std::nullopt) : add_value(text);
  }
  JsonWriter& add_document(const Json& json) { return add_raw(dump_json(json)); }
  // `json` must be a serialised JSON value.
  JsonWriter& add_raw(std::string_view json);

  JsonWriter& add_key(std::string_view name);
  JsonWriter& add_field(std::string_view name, const auto& content) { return add_key(name).add_value(content); }
  // Adds the members of the non-empty `object` to the current object.
  JsonWriter& add_members(const Json& object);

  JsonWriter& add_object(const auto& add_fields) { return add_container("{", add_fields, '}'); }
  JsonWriter& add_array(const auto& add_items) { return add_container("[", add_items, ']'); }
  JsonWriter& add_objects(const auto& items, const auto& add_fields) {
    return add_array([&] {
      for (const auto& item : items) add_object([&] { add_fields(item); });
    });
  }
  JsonWriter& add_values(const auto& items) {
    return add_array([&] {
      for (const auto& item : items) add_value(item);
    });
  }
  JsonWriter& add_map(const auto& entries) {
    return add_object([&] {
      for (const auto& [name, content] : entries) add_field(name, content);
    });
  }

  std::string take_text() { return std::move(text_); }

 private:
  JsonWriter& add_container(std::string_view opening, const auto& add_content, char closing) {
    add_raw(opening);
    needs_comma_ = false;
    add_content();
    text_ += closing;
    needs_comma_ = true;
    return *this;
  }

  std::string text_;
  bool needs_comma_ = false;
};

// Returns the JSON object whose fields are written by `add_fields(JsonWriter&)`.
std::string encode_object(const auto& add_fields) {
  JsonWriter json;
  return json.add_object([&] { add_fields(json); }).take_text();
}

}  // namespace slicewatch
