#include "client/api_types.h"

#include "protocol/json_builder.h"
#include "protocol/report_json.h"
#include "protocol/request_json.h"
#include "protocol/reservation_json.h"
#include "util/time.h"

namespace slicewatch {
namespace {

WallTime decode_time(const JsonField& field) { return field.parse_with(parse_rfc3339); }
std::int64_t decode_counter(const JsonField& field) {
  return field.get_int64(0, std::numeric_limits<std::int64_t>::max());
}

// Returns an empty vector if `object` has no member `key`.
template <typename Decode>
auto decode_list(const JsonField& object, std::string_view key, const Decode& decode) {
  const auto member = object.find(key);
  return member ? member->decode_array(decode) : decltype(member->decode_array(decode))();
}

CapacityInfo::Group decode_capacity_group(const JsonField& object) {
  CapacityInfo::Group group{object.get_string_or_empty("subcluster"), object.get_string_or_empty("model"),
                            object.at("hosts").get_count()};
  for (const Resource resource : kChipResources) {
    group.chips += object.at(to_string(resource)).get_double();
    group.busy_chips += object.at("busy").at(to_string(resource)).get_double();
    group.reserved_chips += object.at("reserved").at(to_string(resource)).get_double();
  }
  group.cpus = object.at("cpus").get_double();
  group.memory_bytes = object.at("memory_bytes").get_double();
  return group;
}

JobEnvironment decode_environment(const JsonField& object) {
  JobEnvironment environment;
  if (const auto variables = object.find("env")) {
    variables->for_each_member(std::string::npos, [&](std::string_view name, const JsonField& value) {
      environment.emplace(name, value.get_string());
    });
  }
  return environment;
}

std::optional<ReservationSpec> try_decode_spec(const JsonField& spec) {
  try {
    return reservation_spec_from_json(spec);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

SliceInfo decode_slice_info(const JsonField& slice) {
  const auto decode_reason = [](const JsonField& reason) {
    return SliceInfo::Reason{reason.get_string_or_empty("code"), reason.get_string_or_empty("message"),
                             reason.get_string_or_empty("host_id"), decode_time(reason.at("since"))};
  };
  const auto decode_host = [](const JsonField& host) {
    return SliceInfo::Host{host.get_string_or_empty("host_id"), host.get_string_or_empty("hostname"),
                           host.get_string_or_empty("address"), host.find("worker_id").transform(&JsonField::get_count),
                           host.at("state").parse_with(parse_enum<HostState>)};
  };
  return {.id = slice.get_string_or_empty("id"),
          .name = slice.get_string_or_empty("name"),
          .scope = slice.get_string_or_empty("scope"),
          .summary = slice.get_string_or_empty("summary"),
          .shape = shape_from_json(slice, "expected_hosts"),
          .state = slice.at("state").parse_with(parse_enum<SliceState>),
          .since = decode_time(slice.at("since")),
          .is_simulated = slice.at("simulated").get_bool(),
          .alive_host_count = slice.at("alive_hosts").get_count(),
          .reasons = decode_list(slice, "reasons", decode_reason),
          .hosts = decode_list(slice, "hosts", decode_host)};
}

SliceStateCounts decode_slice_counts(const JsonField& object) {
  SliceStateCounts counts;
  for (const auto state : get_enum_names(SliceState{}))
    counts.add(parse_enum<SliceState>(state), object.at(state).get_count());
  return counts;
}

// The cordon inside a host has no "kind".
CordonInfo decode_cordon_info(const JsonField& cordon) {
  return {cordon.find("kind") ? cordon.at("kind").parse_with(parse_enum<CordonKind>) : CordonKind::kHost,
          cordon.get_string_or_empty("id"),
          cordon.get_string_or_empty("name"),
          cordon.get_string_or_empty("reason"),
          cordon.get_string_or_empty("by"),
          decode_time(cordon.at("since"))};
}

HostInfo decode_host_info(const JsonField& host) {
  return {report_from_json(host), host.at("state").parse_with(parse_enum<HostState>),
          decode_time(host.at("last_heard")), host.get_string_or_empty("reservation"),
          host.find("cordon").transform(decode_cordon_info)};
}

CapacityInfo decode_capacity_info(const JsonField& capacity) {
  return {decode_capacity_group(capacity), capacity.at("groups").decode_array(decode_capacity_group)};
}

EventInfo decode_event_info(const JsonField& event) {
  return {.sequence = decode_counter(event.at("sequence")),
          .time = event.get_string_or_empty("time"),
          .type = event.get_string_or_empty("type"),
          .message = event.get_string_or_empty("message"),
          .reservation_id = event.get_string_or_empty("reservation"),
          .hostname = event.get_string_or_empty("hostname"),
          .slice_name = event.get_string_or_empty("slice")};
}

SliceHistoryInfo decode_history_info(const JsonField& object) {
  SliceHistoryInfo history{object.get_string_or_empty("name"), decode_time(object.at("from"))};
  const JsonField states = object.at("states");
  for (const auto state : get_enum_names(SliceState{})) {
    const std::chrono::duration<double> duration(states.at(state).at("seconds").get_double());
    history.states.push_back({parse_enum<SliceState>(state), std::chrono::floor<Millis>(duration),
                              states.at(state).at("share").get_double()});
  }
  history.culprits = object.at("culprits").decode_array([](const JsonField& host) {
    return SliceHistoryInfo::Culprit{host.get_string_or_empty("host_id"), host.get_string_or_empty("hostname"),
                                     host.at("breaks").get_count()};
  });
  history.events = object.at("events").decode_array(decode_event_info);
  return history;
}

ReservationInfo decode_reservation_info(const JsonField& reservation) {
  const auto slices = reservation.at("slices").decode_array([](const JsonField& slice) {
    return ReservationInfo::Slice{slice.get_string_or_empty("name"), slice.get_string_or_empty("fault"),
                                  slice.get_string_or_empty("notice"), decode_environment(slice)};
  });
  const auto decode_worker = [&](const JsonField& worker) {
    return ReservationInfo::Worker{
        .rank = worker.at("rank").get_count(),
        .slice_index = worker.at("slice_index").get_int(0, static_cast<int>(slices.size()) - 1),
        .worker_id = worker.at("worker_id").get_count(),
        .local_rank = worker.at("local_rank").get_count(),
        .hostname = worker.get_string_or_empty("hostname"),
        .address = worker.get_string_or_empty("address"),
        .chips = worker.at("chips").decode_array([](const JsonField& chip) { return chip.get_count(); }),
        .environment = decode_environment(worker)};
  };
  return {.id = reservation.get_string_or_empty("id"),
          .owner = reservation.get_string_or_empty("owner"),
          .version = reservation.get_string_or_empty("version"),
          .waiting_for = reservation.get_string_or_empty("waiting_for"),
          .state = reservation.at("state").parse_with(parse_enum<ReservationState>),
          .fence = reservation.find("fence").transform(decode_counter),
          .creation_time = decode_time(reservation.at("created")),
          .expiry_time = decode_time(reservation.at("expires")),
          .spec = try_decode_spec(reservation.at("wanted")),
          .slices = slices,
          .workers = decode_list(reservation, "workers", decode_worker),
          .environment = decode_environment(reservation)};
}

RequestInfo decode_request_info(const JsonField& request) {
  const auto decode_allocation = [](const JsonField& host) {
    return RequestInfo::Allocation{host.get_string_or_empty("hostname"), host.get_string_or_empty("address"),
                                   host.at("bundles").get_json().size(), resources_from_json(host.at("resources"))};
  };
  return {.requester = request.get_string_or_empty("requester"),
          .owner = request.get_string_or_empty("owner"),
          .subcluster = request.get_string_or_empty("subcluster"),
          .priority = request.at("priority").parse_with(parse_enum<Priority>),
          .bundle_count = request.at("wanted").get_count(),
          .unmet_count = request.at("unmet").get_count(),
          .includes_remaining = request.at("remaining").get_bool(),
          .creation_time = decode_time(request.at("created")),
          .expiry_time = decode_time(request.at("expires")),
          .allocations = decode_list(request, "allocated", decode_allocation)};
}

std::vector<SubclusterDemandInfo> decode_demand_info(const JsonField& demand) {
  const auto decode_entry = [](const JsonField& entry) {
    return SubclusterDemandInfo::Entry{entry.get_string_or_empty("type"),
                                       entry.get_string_or_empty("topology"),
                                       entry.find("resources").transform(resources_from_json).value_or(Resources()),
                                       entry.get_string_or_empty("selector"),
                                       entry.at("wanted").get_count(),
                                       entry.at("unmet").get_count()};
  };
  const auto decode_supply = [](const JsonField& shape) {
    return SubclusterDemandInfo::Supply{shape.get_string_or_empty("id"), shape.get_string_or_empty("name"),
                                        host_shape_from_json(shape), shape.at("live").get_count()};
  };
  return demand.at("subclusters").decode_array([&](const JsonField& subcluster) {
    return SubclusterDemandInfo{
        subcluster.get_string_or_empty("subcluster"), subcluster.at("slices").decode_array(decode_entry),
        subcluster.at("bundles").decode_array(decode_entry), subcluster.at("host_shapes").decode_array(decode_supply)};
  });
}

TokenInfo decode_token_info(const JsonField& token) {
  return {.name = token.get_string_or_empty("name"),
          .last_host_id = token.get_string_or_empty("last_host"),
          .role = token.at("role").parse_with(parse_enum<Role>),
          .creation_time = token.find("created").transform(decode_time),
          .last_use_time = token.find("last_used").transform(decode_time),
          .secret = token.get_string_or_empty("token"),
          .join_string = token.get_string_or_empty("join"),
          .registry_urls = decode_list(token, "registry", [](const JsonField& url) { return url.get_string(); })};
}

}  // namespace slicewatch
