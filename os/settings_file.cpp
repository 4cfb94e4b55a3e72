#include "os/settings_file.h"

#include <toml++/toml.h>

#include <algorithm>
#include <ranges>
#include <sstream>

#include "util/error.h"
#include "util/text.h"

namespace slicewatch {
namespace {

std::string format_scalar(const toml::node& node) {
  if (const auto* text = node.as_string()) return std::string(trim(text->get()));
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  if (const auto* time = node.as_date_time()) return (std::ostringstream() << time->get()).str();
  throw InputError("expected an integer or a quoted string");
}

std::string format_value(const toml::node& node) {
  const auto* array = node.as_array();
  if (array == nullptr) return format_scalar(node);
  return fmt::to_string(fmt::join(*array | std::views::transform(format_scalar), ","));
}

[[noreturn]] void throw_unknown_key(const std::vector<Setting>& settings, std::string_view key) {
  std::vector<std::string_view> keys;
  for (const Setting& setting : settings) {
    if (setting.key.starts_with(fmt::format("{}.", key)) || setting.key == key)
      throw InputError("must be a table: write the header [{}] on a separate line, followed by its keys", key);
    // A common mistake: TOML assigns every key after a table header to that table.
    if (setting.key == get_last_segment(key, '.')) throw InputError("belongs above the first [table] heading");
    if (setting.key.ends_with(fmt::format(".{}", key)))
      throw InputError("belongs under [{}]", split(setting.key, '.').front());
    keys.emplace_back(setting.key);
  }
  throw InputError("no such setting; the nearest is \"{}\"", find_closest_match(key, keys));
}

void apply_value(const std::vector<Setting>& settings, std::string_view key, const toml::node& node) {
  for (const Setting& setting : settings) {
    if (setting.apply && key == setting.key) {
      setting.apply(format_value(node));
      return;
    }
    if (setting.apply_entry && key.starts_with(setting.key + '.')) {
      setting.apply_entry(key.substr(setting.key.size() + 1), format_value(node));
      return;
    }
  }
  throw_unknown_key(settings, key);
}

// An empty table with a user-defined name is significant, so it is passed to `apply_entry` with an empty value.
void apply_empty_table(const std::vector<Setting>& settings, const std::string& key) {
  std::vector<std::string_view> tables;
  for (const Setting& setting : settings) {
    if (setting.apply_entry && key.starts_with(setting.key + '.')) {
      setting.apply_entry(key.substr(setting.key.size() + 1) + '.', "");
      return;
    }
    if (setting.apply_entry || setting.key.contains('.')) tables.push_back(split(setting.key, '.').front());
  }
  if (!std::ranges::contains(tables, key))
    throw InputError("no such table; the nearest is \"{}\"", find_closest_match(key, tables));
}

// The limit on the key length bounds the recursion depth.
void apply_table(const std::vector<Setting>& settings, const Path& file, const toml::table& table,
                 const std::string& prefix) {
  for (const auto& entry : table) {
    const std::string key = prefix + std::string(entry.first.str());
    const toml::node& node = entry.second;
    const toml::table* subtable = node.as_table();
    if (subtable != nullptr && !subtable->empty() && key.size() < 400) {
      apply_table(settings, file, *subtable, key + '.');
    } else {
      with_error_context(
          fmt::format("{}:{}: {}", file.string(), node.source().begin.line, truncate_text(key, 80)),
          [&] { subtable != nullptr ? apply_empty_table(settings, key) : apply_value(settings, key, node); });
    }
  }
}

}  // namespace

void apply_settings_file(const std::vector<Setting>& settings, const Path& file) {
  try {
    apply_table(settings, file, toml::parse(read_input_file(file)), "");
  } catch (const toml::parse_error& error) {
    throw InputError("{}:{}: not valid TOML in UTF-8: {}", file.string(), error.source().begin.line,
                     error.description());
  }
}

}  // namespace slicewatch
