#include "protocol/json.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "util/text.h"

namespace slicewatch {
namespace {

// A SAX handler that builds a document. Unlike nlohmann's default handler, it limits the depth, which prevents a stack
// overflow in later recursive operations, and rejects duplicate keys.
class StrictDocumentBuilder {
 public:
  explicit StrictDocumentBuilder(Json& root) : next_value_(&root) {}

  bool null() { return add_value(nullptr); }
  bool boolean(bool value) { return add_value(value); }
  bool number_integer(Json::number_integer_t value) { return add_value(value); }
  bool number_unsigned(Json::number_unsigned_t value) { return add_value(value); }
  bool number_float(Json::number_float_t value, const std::string& /*text*/) { return add_value(value); }
  bool string(std::string& value) { return add_value(value); }
  bool binary(Json::binary_t& value) { return add_value(value); }
  bool start_object(std::size_t /*size*/) { return open_container(Json::value_t::object); }
  bool start_array(std::size_t /*size*/) { return open_container(Json::value_t::array); }
  bool end_object() { return close_container(); }
  bool end_array() { return close_container(); }

  bool key(std::string& name) {
    const auto [member, is_new] = parents_.back()->get_ref<Json::object_t&>().try_emplace(name);
    if (!is_new) throw InputError("the JSON contains the duplicate key {}", quote_text(name));
    next_value_ = &member->second;
    return true;
  }

  static bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const Json::exception& error) {
    const std::string_view message = error.what();
    throw InputError("malformed JSON: {}",
                     escape_unprintable(truncate_text(message.substr(message.find(' ') + 1), 200)));
  }

 private:
  bool add_value(Json value) {
    if (!parents_.empty() && parents_.back()->is_array()) next_value_ = &parents_.back()->emplace_back();
    *next_value_ = std::move(value);
    return true;
  }

  bool open_container(Json::value_t type) {
    if (parents_.size() == kMaxJsonDepth)
      throw InputError("the JSON is nested more than {} levels deep", kMaxJsonDepth);
    add_value(type);
    parents_.push_back(next_value_);
    return true;
  }

  bool close_container() {
    parents_.pop_back();
    return true;
  }

  Json* next_value_;
  std::vector<Json*> parents_;
};

}  // namespace

Json parse_json(std::string_view text) {
  // nlohmann treats a NUL byte as the end of the input and would ignore the remainder.
  if (text.contains('\0')) throw InputError("malformed JSON: the input contains a NUL byte");
  Json root;
  StrictDocumentBuilder builder(root);
  Json::sax_parse(text, &builder);
  return root;
}

std::string dump_json(const Json& value, int indent, JsonEncoding encoding) {
  return value.dump(indent, ' ', encoding == JsonEncoding::kAscii, Json::error_handler_t::replace);
}

JsonField JsonField::at(std::string_view key) const {
  const auto member = find(key);
  if (!member) JsonField(*value_, *this, key).throw_error("is missing");
  return *member;
}

std::optional<JsonField> JsonField::find(std::string_view key) const {
  expect_type(value_->is_object(), "an object");
  const auto member = value_->find(key);
  if (member == value_->end() || member->is_null()) return std::nullopt;
  return JsonField(*member, *this, member.key());
}

const std::string& JsonField::get_string_ref(std::size_t max_bytes) const {
  expect_type(value_->is_string(), "a string");
  const auto& value = value_->get_ref<const std::string&>();
  if (value.size() > max_bytes) throw_error(fmt::format("is longer than {} bytes", max_bytes));
  return value;
}

std::string JsonField::get_string_or_empty(std::string_view key, std::size_t max_bytes) const {
  const auto member = find(key);
  return member ? member->get_string(max_bytes) : "";
}

std::int64_t JsonField::get_int64(std::int64_t min_value, std::int64_t max_value) const {
  expect_type(value_->is_number(), "a number");
  const bool overflows = value_->is_number_unsigned() && !std::in_range<std::int64_t>(value_->get<std::uint64_t>());
  if (value_->is_number_integer() && !overflows) {
    const auto value = value_->get<std::int64_t>();
    if (value >= min_value && value <= max_value) return value;
  }
  throw_error(fmt::format("{} is not an integer from {} to {}", dump_json(*value_), min_value, max_value));
}

double JsonField::get_double() const {
  expect_type(value_->is_number(), "a number");
  return value_->get<double>();
}

bool JsonField::get_bool() const {
  expect_type(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

void JsonField::reject_unknown_keys(const std::vector<std::string_view>& keys) const {
  for_each_member(std::string::npos, [&](std::string_view key, const JsonField& member) {
    if (!std::ranges::contains(keys, key))
      member.throw_error(fmt::format("no such field; the nearest is \"{}\"", find_closest_match(key, keys)));
  });
}

void JsonField::for_each_member(std::size_t max_size,
                                const std::function<void(std::string_view, const JsonField&)>& visit) const {
  expect_type(value_->is_object(), "an object");
  if (value_->size() > max_size) throw_error(fmt::format("has more than {} entries", max_size));
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) visit(key, JsonField(value, *this, key));
}

void JsonField::throw_error(std::string_view message) const {
  throw InputError("{}: {}", parent_ == nullptr ? "the document" : format_path(), message);
}

std::size_t JsonField::get_array_size(std::size_t max_size) const {
  expect_type(value_->is_array(), "an array");
  if (value_->size() > max_size) throw_error(fmt::format("has more than {} entries", max_size));
  return value_->size();
}

JsonField JsonField::get_element(std::size_t index) const {
  if (index >= get_array_size(std::string::npos)) throw_error("is too short");
  return {(*value_)[index], *this, {}, index};
}

void JsonField::expect_type(bool is_expected_type, std::string_view type) const {
  if (!is_expected_type) throw_error(fmt::format("expected {}, found {}", type, value_->type_name()));
}

std::string JsonField::format_path() const {
  std::string path;
  for (const JsonField* field = this; field->parent_ != nullptr; field = field->parent_) {
    const bool in_array = field->parent_->value_->is_array();
    path.insert(
        0, in_array ? fmt::format("[{}]", field->index_) : "." + escape_unprintable(truncate_text(field->key_, 80)));
  }
  return path.starts_with('.') ? path.substr(1) : path;
}

}  // namespace slicewatch
