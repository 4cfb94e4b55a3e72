#include "protocol/request_json.h"

#include <set>

#include "protocol/json_builder.h"
#include "protocol/json_writer.h"
#include "protocol/reservation_json.h"
#include "util/time.h"

namespace slicewatch {
namespace {

Bundle bundle_from_json(const JsonField& field) {
  Bundle bundle{resources_from_json(field)};
  if (bundle.resources.empty()) field.throw_error("requests no resources");
  return bundle;
}

void decode_selectors(const JsonField& field, RequestSpec& spec) {
  SelectorParser parser;
  const auto selectors = field.decode_array([&](const JsonField& element) {
    return element.parse_with([&](std::string_view text) {
      Selector selector = parser.parse(text);
      check_within_subcluster(selector, spec.subcluster);
      return selector;
    });
  });
  if (!selectors.empty() && selectors.size() != spec.bundles.size()) {
    field.throw_error(fmt::format("{} for {}: provide one selector per bundle",
                                  format_count(selectors.size(), "selector"),
                                  format_count(spec.bundles.size(), "bundle")));
  }
  for (std::size_t index = 0; index < selectors.size(); ++index) spec.bundles[index].selector = selectors[index];
}

Json subcluster_to_json(const Demand::value_type& entry) {
  const auto add_amounts = [](Json object, const SubclusterDemand::Amounts& amounts) {
    object.update({{"wanted", amounts.requested_count}, {"unmet", amounts.unmet_count}});
    return object;
  };
  const auto encode_bundle = [&](const auto& item) {
    const auto& [bundle, amounts] = item;
    return add_amounts({{"resources", resources_to_json(bundle.resources)}, {"selector", bundle.selector.to_string()}},
                       amounts);
  };
  const auto encode_slice = [&](const auto& item) {
    const SliceDemandKey& key = item.first;
    return add_amounts({{"type", to_nullable_json(key.type)},
                        {"topology", to_nullable_json(key.topology)},
                        {"chips_per_host", to_nullable_json(key.chips_per_host)},
                        {"selector", key.selector.to_string()}},
                       item.second);
  };
  const auto encode_shape = [](const auto& item) {
    Json object = host_shape_to_json(item.first);
    object.update(
        {{"id", item.first.get_id()}, {"name", to_nullable_json(item.second.name)}, {"live", item.second.live_count}});
    return object;
  };
  return {{"subcluster", entry.first},
          {"bundles", to_json_array(entry.second.bundles, encode_bundle)},
          {"slices", to_json_array(entry.second.slices, encode_slice)},
          {"host_shapes", to_json_array(entry.second.host_shapes, encode_shape)}};
}

}  // namespace

Json resources_to_json(const Resources& resources) {
  Json object = Json::object();
  for (const Resource resource : kResources) {
    if (const std::int64_t amount = resources[resource]; amount > 0)
      object[to_string(resource)] = resource == Resource::kCpus ? thousandths_to_json(amount) : Json(amount);
  }
  return object;
}

Resources resources_from_json(const JsonField& field) {
  constexpr auto kNames = get_enum_names(Resource{});
  field.reject_unknown_keys({kNames.begin(), kNames.end()});
  Resources resources;
  field.for_each_member(kNames.size(), [&](std::string_view name, const JsonField& member) {
    const double amount = member.get_double();
    try {
      resources.set(parse_enum<Resource>(name), amount);
    } catch (const InputError& error) {
      field.throw_error(error.what());
    }
  });
  return resources;
}

Json spec_to_json(const RequestSpec& spec) {
  return {
      {"bundles", to_json_array(spec.bundles, [](const Bundle& item) { return resources_to_json(item.resources); })},
      {"selectors", to_json_array(spec.bundles, [](const Bundle& item) { return item.selector.to_string(); })},
      {"subcluster", spec.subcluster},
      {"priority", to_string(spec.priority)},
      {"remaining", spec.include_remaining},
      {"ttl_seconds", ttl_to_json(spec.ttl)}};
}

RequestSpec request_spec_from_json(const JsonField& field) {
  field.reject_unknown_keys({"bundles", "selectors", "subcluster", "priority", "remaining", "ttl_seconds"});
  RequestSpec spec;
  if (const auto subcluster = field.find("subcluster")) spec.subcluster = subcluster->parse_with(parse_label_value);
  if (const auto bundles = field.find("bundles")) spec.bundles = bundles->decode_array(bundle_from_json, kMaxBundles);
  if (const auto selectors = field.find("selectors")) decode_selectors(*selectors, spec);
  if (const auto priority = field.find("priority")) spec.priority = priority->parse_with(parse_enum<Priority>);
  if (const auto remaining = field.find("remaining")) spec.include_remaining = remaining->get_bool();
  if (const auto ttl = field.find("ttl_seconds")) spec.ttl = ttl_from_json(*ttl);
  if (std::set(spec.bundles.begin(), spec.bundles.end()).size() > kMaxDistinctBundles)
    throw InputError("a request can have at most {} distinct bundles", kMaxDistinctBundles);
  return spec;
}

Json host_shape_to_json(const HostShape& shape) {
  return {{"subcluster", shape.subcluster},
          {"pod_type", to_nullable_json(shape.pod_type)},
          {"topology", to_nullable_json(shape.topology)},
          {"hosts_per_slice", shape.hosts_per_slice},
          {"resources", resources_to_json(shape.resources)}};
}

HostShape host_shape_from_json(const JsonField& field) {
  return {field.get_string_or_empty("subcluster"), field.get_string_or_empty("pod_type"),
          field.get_string_or_empty("topology"), field.at("hosts_per_slice").get_int(1, kMaxHostsPerSlice),
          resources_from_json(field.at("resources"))};
}

std::string encode_request(const RequestView& view, bool brief, WallOffset clock) {
  const Request& request = *view.request;
  const RequestSpec& spec = request.spec;
  Json summary =
      spec_to_json(brief ? RequestSpec{{}, spec.subcluster, spec.priority, spec.include_remaining, spec.ttl} : spec);
  summary.update({{"requester", request.requester},
                  {"owner", request.owner},
                  {"created", format_rfc3339(clock.to_wall(request.created_at))},
                  {"expires", format_rfc3339(clock.to_wall(view.expires_at))},
                  {"wanted", spec.bundles.size()},
                  {"unmet", view.unmet_count}});
  if (brief) {
    for (const char* key : {"bundles", "selectors"}) summary.erase(key);
    return dump_json(summary);
  }
  // Consecutive allocations usually have equal resources, so the last encoding is reused.
  std::optional<Resources> cached_resources;
  std::string cached_json;
  std::vector<std::reference_wrapper<const Allocation>> allocations(std::from_range, view.allocations);
  std::ranges::sort(allocations, {}, [](const Allocation& entry) { return std::string_view(entry.host->host_id); });
  return encode_object([&](JsonWriter& json) {
    json.add_members(summary).add_key("allocated").add_objects(allocations, [&](const Allocation& allocation) {
      if (std::exchange(cached_resources, allocation.resources) != allocation.resources)
        cached_json = dump_json(resources_to_json(allocation.resources));
      json.add_field("host_id", allocation.host->host_id).add_field("hostname", allocation.host->hostname);
      json.add_field("address", get_host_address(*allocation.host));
      json.add_key("resources").add_raw(cached_json).add_key("bundles").add_values(allocation.bundle_indexes);
    });
  });
}

std::string encode_demand(const Demand& demand) {
  return dump_json({{"subclusters", to_json_array(demand, subcluster_to_json)}});
}

}  // namespace slicewatch
