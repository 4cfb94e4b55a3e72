#pragma once

#include "registry/fleet/paging.h"
#include "registry/fleet/slice_table.h"
#include "transport/http.h"

namespace slicewatch {

// A request's query parameters. On invalid input, every method throws an InputError that names the parameter.
class Query {
 public:
  enum class Filters : std::uint8_t { kAll, kNone };

  // Allows only `parameter_names` and, with Filters::kAll, the four filter parameters. An ignored, misspelled filter
  // would select the entire fleet.
  Query(const HttpRequest& request, std::initializer_list<std::string_view> parameter_names,
        Filters filters = Filters::kNone);
  static void check_empty(const HttpRequest& request) { const Query query(request, {}); }

  // Returns the result of `parse_value` for the parameter `name`, or nullopt if the parameter is absent.
  auto parse_parameter(std::string_view name, const auto& parse_value) const {
    const auto field = std::ranges::find(fields_, name, &Fields::value_type::first);
    if (field == fields_.end()) return std::optional<decltype(parse_value(name))>();
    return std::optional(with_error_context(name, [&] { return parse_value(field->second); }));
  }
  std::optional<int> parse_integer(std::string_view name, int min_value, int max_value) const {
    return parse_parameter(name, [&](std::string_view text) { return parse_int(text, min_value, max_value); });
  }
  // Returns the empty string if the parameter is absent.
  std::string get_string(std::string_view name) const { return std::string(find_field_value(fields_, name)); }
  bool is_enabled(std::string_view name) const { return parse_parameter(name, parse_bool).value_or(false); }
  Millis parse_wait_timeout() const { return std::chrono::seconds(parse_integer("wait_seconds", 0, 60).value_or(30)); }
  Filter parse_filter(const SliceTable& slices) const;
  PageRequest parse_page_request(std::size_t max_scanned_count = SIZE_MAX) const;

 private:
  const Fields& fields_;
};

}  // namespace slicewatch
