// The routes that encode a body, long-poll, or need more than one request.

#include <thread>

#include "client/api_client.h"
#include "os/jitter.h"
#include "protocol/json_builder.h"
#include "protocol/request_json.h"
#include "protocol/reservation_json.h"
#include "transport/url.h"

namespace slicewatch {
namespace {

std::string_view get_collection_name(CordonKind kind) { return kind == CordonKind::kHost ? "hosts" : "slices"; }

Fields make_wait_query(Goal goal, std::chrono::seconds timeout, Fields query) {
  query.emplace_back("wait_for", to_string(goal));
  query.emplace_back("wait_seconds", std::to_string(timeout.count()));
  return query;
}

Fields make_events_query(const EventQuery& query) {
  Fields parameters;
  if (!query.types.empty()) parameters.emplace_back("type", fmt::to_string(fmt::join(query.types, ",")));
  if (query.slice) parameters.emplace_back("slice", *query.slice);
  if (query.host) parameters.emplace_back("host", *query.host);
  if (query.reservation) parameters.emplace_back("reservation", *query.reservation);
  // The minimum "limit" is 1, so `list_events` discards that event if `newest_count` is 0.
  parameters.append_range(query.cursor
                              ? Fields{{"after", *query.cursor}}
                              : Fields{{"newest", "true"}, {"limit", std::to_string(std::max(query.newest_count, 1))}});
  return parameters;
}

}  // namespace

Fields FleetFilter::to_query(const Fields& extra_parameters) const {
  Fields query;
  if (type) query.emplace_back("type", *type);
  if (topology) query.emplace_back("topology", *topology);
  if (subcluster) query.emplace_back("subcluster", *subcluster);
  if (selector) query.emplace_back("selector", *selector);
  if (state) query.emplace_back("state", *state);
  query.append_range(extra_parameters);
  return query;
}

std::optional<SliceInfo> ApiClient::find_first_slice(const FleetFilter& filter) {
  const auto decode_page = +[](const JsonField& page) { return page.at("slices").decode_array(decode_slice_info); };
  const Fields query = filter.to_query({kBriefParameter, {"limit", "1"}});
  const auto slices = fetch_result(decode_page, {"GET", {"slices"}, query}).decode();
  return slices.empty() ? std::nullopt : std::optional(slices.front());
}

ApiResult<SliceInfo> ApiClient::wait_for_slice(const std::string& name, Goal goal, std::chrono::seconds timeout) {
  return fetch_result(decode_slice_info, {"GET", {"slices", name}, make_wait_query(goal, timeout, {kBriefParameter})});
}

ApiResult<SliceStateCounts> ApiClient::wait_for_slice_count(const FleetFilter& filter, Goal goal, int min_count,
                                                            std::chrono::seconds timeout) {
  const Fields query = filter.to_query({{"at_least", std::to_string(min_count)}});
  return fetch_result(decode_slice_counts, {"GET", {"counts"}, make_wait_query(goal, timeout, query)});
}

ApiResult<HostInfo> ApiClient::get_host(const std::string& name) {
  if (name.empty()) throw InputError("the host name is empty");
  try {
    return fetch_result(decode_host_info, {"GET", {"hosts", name}});
  } catch (const NotFoundError&) {
    std::vector<ApiResult<HostInfo>> matches;
    std::vector<std::string> descriptions;
    const auto add_match = [&](const ApiResult<HostInfo>& result) {
      const HostInfo host = matches.emplace_back(result).decode();
      descriptions.push_back(fmt::format("{} ({})", host.report.host_id, to_string(host.state)));
    };
    list_results<HostInfo>(decode_host_info, "hosts", add_match, {{"hostname", name}});
    if (matches.size() == 1) return matches.front();
    if (matches.empty()) throw NotFoundError("no host has the id or name " + quote_text(name));
    throw InputError("{} hosts are named {}. Use an id: {}", matches.size(), quote_text(name),
                     format_truncated_list(descriptions, 10));
  }
}

void ApiClient::put_cordon(CordonKind kind, const std::string& id, const std::string& reason) {
  send_request({"PUT", {get_collection_name(kind), id, "cordon"}, {}, dump_json({{"reason", reason}})});
}

void ApiClient::delete_cordon(CordonKind kind, const std::string& id) {
  send_request({"DELETE", {get_collection_name(kind), id, "cordon"}});
}

std::string ApiClient::list_events(EventQuery query, const ResultVisitor<EventInfo>& visit) {
  const auto decode_cursor = +[](const JsonField& page) {
    const bool has_next_page = page.find("next").has_value();
    return std::pair(dump_json(page.at(has_next_page ? "next" : "last").get_json()), has_next_page);
  };
  while (true) {
    const auto page = fetch_result(decode_cursor, {"GET", {"events"}, make_events_query(query)});
    if (query.cursor || query.newest_count > 0) {
      for (SharedJson& event : get_page_items(page.json, "events"))
        visit({std::move(event), page.url, decode_event_info});
    }
    const auto [cursor, has_next_page] = page.decode();
    if (!has_next_page) return cursor;
    query.cursor = cursor;
  }
}

void ApiClient::follow_events(EventQuery query, const ResultVisitor<EventInfo>& visit,
                              const std::function<void(const RegistryError*)>& on_outage) {
  query.cursor = list_events(query, visit);
  for (int failure_count = 0;; failure_count = std::min(failure_count + 1, 100)) {
    try {
      const std::string target = make_target({"v1", "events"}, make_events_query(query));
      read_stream(target, [&](std::string_view id, std::string_view data) {
        if (std::exchange(failure_count, 0) > 0) on_outage(nullptr);
        if (!id.empty()) query.cursor = id;
        if (!data.empty()) visit({parse_body(data), client_.get_url(), decode_event_info});
      });
    } catch (const RegistryError& error) {
      if (!error.is_retryable) throw;
      if (failure_count == 0) on_outage(&error);
    }
    std::this_thread::sleep_for(compute_backoff(failure_count, std::chrono::seconds(2)));
  }
}

ApiResult<ReservationInfo> ApiClient::put_reservation(const std::string& id, const ReservationSpec& spec) {
  const std::string body = dump_json(spec_to_json(spec));
  return fetch_result(decode_reservation_info, {"PUT", {"reservations", parse_id(id)}, {}, body});
}

ApiResult<ReservationInfo> ApiClient::wait_for_reservation_change(const std::string& id, const std::string& version,
                                                                  std::chrono::seconds timeout) {
  const Fields query{kBriefParameter, {"version", version}, {"wait_seconds", std::to_string(timeout.count())}};
  return fetch_result(decode_reservation_info, {"GET", {"reservations", parse_id(id)}, query});
}

ApiResult<ReservationInfo> ApiClient::reclaim_reservation(const std::string& id, std::optional<std::int64_t> fence) {
  const std::string body = fence ? dump_json({{"fence", *fence}}) : "{}";
  return fetch_result(decode_reservation_info,
                      {"POST", {"reservations", parse_id(id), "reclaim"}, {kBriefParameter}, body});
}

ApiResult<ReservationInfo> ApiClient::swap_slices(const std::string& id, const std::vector<std::string>& slice_names) {
  const std::string body = dump_json({{"slices", slice_names}});
  return fetch_result(decode_reservation_info, {"POST", {"reservations", parse_id(id), "swap"}, {}, body});
}

ApiResult<RequestInfo> ApiClient::put_request(const std::string& requester, const RequestSpec& spec) {
  return fetch_result(decode_request_info,
                      {"PUT", {"requests", parse_id(requester)}, {}, dump_json(spec_to_json(spec))});
}

ApiResult<TokenInfo> ApiClient::create_token(Role role, const std::optional<std::string>& name,
                                             const std::optional<std::string>& registry_urls) {
  const Json body{
      {"role", to_string(role)}, {"name", to_nullable_json(name)}, {"registry", to_nullable_json(registry_urls)}};
  return fetch_result(decode_token_info, {"POST", {"tokens"}, {}, dump_json(body)});
}

}  // namespace slicewatch
