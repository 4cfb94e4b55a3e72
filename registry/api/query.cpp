#include "registry/api/query.h"

#include "model/topology.h"

namespace slicewatch {

Query::Query(const HttpRequest& request, std::initializer_list<std::string_view> parameter_names, Filters filters)
    : fields_(request.query) {
  static constexpr auto kFilterNames = make_string_array("type", "topology", "subcluster", "selector");
  const auto filter_names = std::span(kFilterNames).first(filters == Filters::kAll ? kFilterNames.size() : 0);
  for (const auto& [name, value] : fields_) {
    if (!std::ranges::contains(filter_names, name) && !std::ranges::contains(parameter_names, name)) {
      std::vector<std::string_view> valid_names(std::from_range, filter_names);
      valid_names.append_range(parameter_names);
      if (valid_names.empty()) throw InputError("{} is not allowed: this route has no parameters", quote_text(name));
      throw InputError("{} is not a parameter of this route, which takes {}", quote_text(name),
                       fmt::join(valid_names, ", "));
    }
    if (std::ranges::count(fields_, name, &Fields::value_type::first) > 1)
      throw InputError("the parameter {} is repeated", name);
  }
}

Filter Query::parse_filter(const SliceTable& slices) const {
  const auto topology = parse_parameter("topology", parse_topology);
  Filter filter{.type = parse_parameter("type", parse_accelerator_type)};
  if (topology) filter.topology = topology->to_string();
  filter.subcluster = parse_parameter("subcluster", parse_label_value);
  filter.selector = parse_parameter("selector", Selector::parse).value_or(Selector());
  slices.validate_filter_type(filter);
  return filter;
}

PageRequest Query::parse_page_request(std::size_t max_scanned_count) const {
  constexpr int kMaxPageSize = 10'000;
  PageRequest page{.after = get_string("after"), .max_scanned_count = max_scanned_count};
  if (const auto limit = parse_integer("limit", 1, kMaxPageSize)) page.limit = *limit;
  return page;
}

}  // namespace slicewatch
