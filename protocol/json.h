#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/limits.h"
#include "util/error.h"

namespace slicewatch {

using Json = nlohmann::json;

// Parses all untrusted JSON. Throws InputError for invalid syntax, nesting over kMaxJsonDepth or a duplicate key.
Json parse_json(std::string_view text);

// Use kAscii for terminals: JSON does not require escaping all characters that a terminal interprets.
enum class JsonEncoding : std::uint8_t { kUtf8, kAscii };
// Replaces invalid UTF-8, which can occur in process names and sysfs text, instead of throwing.
std::string dump_json(const Json& value, int indent = -1, JsonEncoding encoding = JsonEncoding::kUtf8);

// A value in a parsed document. Each accessor checks the type and range, and throws an InputError that names the
// field's path. A field points to its parent field, and must not outlive the parent.
class JsonField {
 public:
  explicit JsonField(const Json& root) : value_(&root) {}

  JsonField at(std::string_view key) const;
  JsonField get_element(std::size_t index) const;
  // Returns nullopt if `key` is absent or null.
  std::optional<JsonField> find(std::string_view key) const;

  // Throws InputError for a key that is not in `keys`. Use it where ignoring a misspelt key would change the meaning.
  void reject_unknown_keys(const std::vector<std::string_view>& keys) const;

  std::string get_string(std::size_t max_bytes = std::string::npos) const { return get_string_ref(max_bytes); }
  // The reference is valid for the lifetime of the document.
  const std::string& get_string_ref(std::size_t max_bytes = std::string::npos) const;
  // Returns an empty string if `key` is absent or null.
  std::string get_string_or_empty(std::string_view key, std::size_t max_bytes = std::string::npos) const;
  std::int64_t get_int64(std::int64_t min_value, std::int64_t max_value) const;
  int get_int(int min_value, int max_value) const { return static_cast<int>(get_int64(min_value, max_value)); }
  int get_count() const { return get_int(0, std::numeric_limits<int>::max()); }
  double get_double() const;
  bool get_bool() const;
  const Json& get_json() const { return *value_; }

  // Returns `parse(string value)`, and adds the field's path to any InputError.
  template <typename Parse>
  auto parse_with(const Parse& parse) const {
    const std::string& value = get_string_ref();
    try {
      return parse(value);
    } catch (const InputError& error) {
      throw_error(error.what());
    }
  }

  template <typename Decode>
  auto decode_array(const Decode& decode, std::size_t max_size = std::string::npos) const {
    std::vector<decltype(decode(*this))> items(get_array_size(max_size));
    for (std::size_t i = 0; i < items.size(); ++i) items[i] = decode(get_element(i));
    return items;
  }

  void for_each_member(std::size_t max_size,
                       const std::function<void(std::string_view, const JsonField&)>& visit) const;

  [[noreturn]] void throw_error(std::string_view message) const;

 private:
  JsonField(const Json& value, const JsonField& parent, std::string_view key, std::size_t index = 0)
      : value_(&value), parent_(&parent), key_(key), index_(index) {}

  std::size_t get_array_size(std::size_t max_size) const;
  void expect_type(bool is_expected_type, std::string_view type) const;
  std::string format_path() const;

  const Json* value_;
  const JsonField* parent_ = nullptr;
  std::string_view key_;
  std::size_t index_ = 0;
};

}  // namespace slicewatch
