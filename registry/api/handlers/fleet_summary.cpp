#include "protocol/fleet_json.h"
#include "protocol/metrics_writer.h"
#include "registry/api/handlers/handlers.h"
#include "registry/api/registry_metrics.h"

namespace slicewatch {
namespace {

// Scans the next kHostsPerStep hosts and appends the matches to `page`, which has no size limit.
PartialPage<HostView> scan_hosts(const Fleet& fleet, const Filter& filter, PartialPage<HostView> page) {
  const PageRequest page_request{.limit = SIZE_MAX, .max_weight = SIZE_MAX, .max_scanned_count = kHostsPerStep};
  return fleet.list_hosts(filter, std::nullopt, "", page_request, "", std::move(page));
}

void handle_get_counts(const RequestContext& context) {
  ApiServices& api = context.api;
  const Query query(context.request, {"mine", "reservation", "by_type", "wait_for", "at_least", "wait_seconds"},
                    Query::Filters::kAll);
  const Filter filter = query.parse_filter(api.slices);
  if (query.is_enabled("by_type")) {
    context.writer.send(
        {.body = encode_counts_by_type(api.slices.count_slices(filter), api.slices.count_by_type(filter))});
    return;
  }
  const auto reservation_id = query.parse_parameter("reservation", parse_name);
  const bool includes_held = reservation_id || query.is_enabled("mine");
  const auto respond = [&api, writer = context.writer, filter, reservation_id, includes_held,
                        owner = context.token.name] {
    std::optional<int> held_count;
    if (includes_held) held_count = api.reservations.count_held_slices(filter, reservation_id, owner);
    writer.send({.body = encode_counts(api.slices.count_slices(filter), held_count)});
  };
  const auto goal = query.parse_parameter("wait_for", parse_enum<Goal>);
  if (!goal) {
    respond();
    return;
  }
  const int min_count = query.parse_integer("at_least", 1, kMaxWorkerId).value_or(1);
  const auto is_ready = [&api, filter, goal = *goal, min_count] {
    return api.slices.count_slices(filter).count_meeting_goal(goal) >= min_count;
  };
  api.long_polls.add_poll(kCountsTopic, query.parse_wait_timeout(),
                          {context.writer, is_ready, respond, filter.selector.estimate_bytes()});
}

void handle_get_capacity(const RequestContext& context) {
  ApiServices& api = context.api;
  const Filter filter = Query(context.request, {}, Query::Filters::kAll).parse_filter(api.slices);
  if (filter.selector.empty()) {
    context.writer.send({.body = encode_capacity(api.state.get_capacity().get_groups(filter))});
    return;
  }
  api.run_incrementally(context.writer, [&api, writer = context.writer, filter, capacity = Capacity(),
                                         page = PartialPage<HostView>()]() mutable {
    page = scan_hosts(api.fleet, filter, std::move(page));
    for (const HostView& host : std::exchange(page.items, {})) capacity.add(host);
    if (!page.is_unfinished) writer.send({.body = encode_capacity(capacity.get_groups({}))});
    return !page.is_unfinished;
  });
}

void handle_get_targets(const RequestContext& context) {
  const Query query(context.request, {"port"}, Query::Filters::kAll);
  const auto port = query.parse_integer("port", 1, 65535);
  if (!port) throw InputError("port is required: the port to scrape on each host, as in ?port=9100");
  send_page<HostView>(
      context, std::bind_front(scan_hosts, std::cref(context.api.fleet), query.parse_filter(context.api.slices)),
      [port = *port](const Page<HostView>& page, WallOffset /*offset*/) { return encode_targets(page.items, port); });
}

void handle_get_metrics(const RequestContext& context) {
  ApiServices& api = context.api;
  if (api.state.get_metrics() == nullptr) throw HttpError(404, "metrics are disabled");
  auto snapshot = snapshot_metrics(api.state, api.event_streams.size(), get_monotonic_time());
  api.encoder.send_response(context.writer, [encode = std::move(snapshot)](WallOffset /*offset*/) { return encode(); },
                            {.content_type = MetricsWriter::kContentType});
}

}  // namespace

void add_fleet_summary_routes(std::vector<Route>& routes) {
  routes.push_back({"GET /v1/counts", kReaderRoles, handle_get_counts});
  routes.push_back({"GET /v1/capacity", kReaderRoles, handle_get_capacity});
  routes.push_back({"GET /v1/targets", kReaderRoles, handle_get_targets, RequestClass::kBulk});
  routes.push_back({"GET /metrics", kReaderRoles, handle_get_metrics, RequestClass::kBulk});
}

}  // namespace slicewatch
