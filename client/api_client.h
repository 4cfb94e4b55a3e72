#pragma once

#include "client/api_result.h"
#include "client/api_types.h"
#include "client/registry_client.h"

namespace slicewatch {

// Selects slices or hosts. The registry validates the values.
struct FleetFilter {
  std::optional<std::string> type, topology, subcluster, selector, state;

  // Returns the query parameters of this filter, followed by `extra_parameters`.
  Fields to_query(const Fields& extra_parameters = {}) const;
  bool empty() const { return to_query().empty(); }
};

struct EventQuery {
  std::vector<std::string> types;
  std::optional<std::string> slice, host, reservation;
  std::optional<std::string> cursor;  // selects the events after this sequence number
  int newest_count = 50;              // applies if there is no `cursor`
};

// Validates a reservation id or a requester name. Throws InputError.
inline std::string parse_id(std::string_view text) { return parse_identifier(text, kMaxNameBytes); }

// A brief slice has no hosts, and a brief reservation has no workers.
enum class ResultDetail : std::uint8_t { kBrief, kFull };

// The typed, blocking client of the registry's API, for one thread at a time. `list_*` methods read every page.
// Methods throw NotFoundError, InputError if the request is invalid or conflicts, and otherwise RegistryError.
class ApiClient {
 public:
  static constexpr std::chrono::seconds kDefaultTimeout{10};

  // If `timeout` is at least kDefaultTimeout, requests are retried during a failover. Otherwise the caller must retry.
  explicit ApiClient(RegistryCredentials credentials, Millis timeout = kDefaultTimeout)
      : client_(std::move(credentials), timeout),
        retry_duration_(timeout >= kDefaultTimeout ? std::chrono::seconds(8) : Millis(0)) {}

  // Returns the time elapsed since `time`, by the registry's clock at the last response.
  Millis get_age(WallTime time) const { return server_time_ - time; }

  void list_slices(const FleetFilter& filter, ResultDetail detail, const ResultVisitor<SliceInfo>& visit) {
    list_results(decode_slice_info, "slices", visit,
                 filter.to_query(detail == ResultDetail::kBrief ? Fields{kBriefParameter} : Fields()));
  }
  std::optional<SliceInfo> find_first_slice(const FleetFilter& filter);
  ApiResult<SliceInfo> get_slice(const std::string& name) {
    return fetch_result(decode_slice_info, {"GET", {"slices", name}});
  }
  ApiResult<SliceHistoryInfo> get_slice_history(const std::string& name) {
    return fetch_result(decode_history_info, {"GET", {"slices", name, "history"}});
  }
  // Both return the current state when `goal` is met or `timeout` expires.
  ApiResult<SliceInfo> wait_for_slice(const std::string& name, Goal goal, std::chrono::seconds timeout);
  ApiResult<SliceStateCounts> wait_for_slice_count(const FleetFilter& filter, Goal goal, int min_count,
                                                   std::chrono::seconds timeout);
  void forget_slice(const std::string& id) { send_request({"DELETE", {"slices", id}}); }

  void list_hosts(const FleetFilter& filter, const ResultVisitor<HostInfo>& visit) {
    // A larger page does not fit in the CPU cache once it is parsed.
    list_results(decode_host_info, "hosts", visit, filter.to_query({{"limit", "200"}}));
  }
  // `name` is a host id or a unique host name.
  ApiResult<HostInfo> get_host(const std::string& name);
  void forget_host(const std::string& id) { send_request({"DELETE", {"hosts", id}}); }
  ApiResult<CapacityInfo> get_capacity(const FleetFilter& filter) {
    return fetch_result(decode_capacity_info, {"GET", {"capacity"}, filter.to_query()});
  }
  // Returns a document in the format of Prometheus's service discovery.
  SharedJson get_scrape_targets(const FleetFilter& filter, int port) {
    return parse_body(send_request({"GET", {"targets"}, filter.to_query({{"port", std::to_string(port)}})}));
  }

  void list_cordons(const ResultVisitor<CordonInfo>& visit) { list_results(decode_cordon_info, "cordons", visit); }
  void put_cordon(CordonKind kind, const std::string& id, const std::string& reason);
  void delete_cordon(CordonKind kind, const std::string& id);

  // Returns the cursor from which to continue.
  std::string list_events(EventQuery query, const ResultVisitor<EventInfo>& visit);
  // Lists the events, then streams new events until `visit` throws or a non-retryable error occurs. Reconnects without
  // losing events. `on_outage` receives the first error of each outage, and null after reconnecting.
  [[noreturn]] void follow_events(EventQuery query, const ResultVisitor<EventInfo>& visit,
                                  const std::function<void(const RegistryError*)>& on_outage);

  void list_reservations(const ResultVisitor<ReservationInfo>& visit) {
    list_results(decode_reservation_info, "reservations", visit);
  }
  ApiResult<ReservationInfo> put_reservation(const std::string& id, const ReservationSpec& spec);
  ApiResult<ReservationInfo> get_reservation(const std::string& id) {
    return fetch_result(decode_reservation_info, {"GET", {"reservations", parse_id(id)}});
  }
  bool has_reservation(const std::string& id) {
    return has_resource({"GET", {"reservations", parse_id(id)}, {kBriefParameter}});
  }
  // These three return brief results. The first returns when the version differs from `version` or `timeout` expires.
  ApiResult<ReservationInfo> wait_for_reservation_change(const std::string& id, const std::string& version,
                                                         std::chrono::seconds timeout);
  ApiResult<ReservationInfo> renew_reservation(const std::string& id) {
    return fetch_result(decode_reservation_info,
                        {"POST", {"reservations", parse_id(id), "renew"}, {kBriefParameter}, "{}"});
  }
  ApiResult<ReservationInfo> reclaim_reservation(const std::string& id, std::optional<std::int64_t> fence);
  ApiResult<ReservationInfo> swap_slices(const std::string& id, const std::vector<std::string>& slice_names);
  void release_reservation(const std::string& id) { send_request({"DELETE", {"reservations", parse_id(id)}}); }

  void list_requests(const ResultVisitor<RequestInfo>& visit) { list_results(decode_request_info, "requests", visit); }
  ApiResult<RequestInfo> put_request(const std::string& requester, const RequestSpec& spec);
  ApiResult<RequestInfo> get_request(const std::string& requester) {
    return fetch_result(decode_request_info, {"GET", {"requests", parse_id(requester)}});
  }
  bool has_request(const std::string& requester) { return has_resource({"GET", {"requests", parse_id(requester)}}); }
  void cancel_request(const std::string& requester) { send_request({"DELETE", {"requests", parse_id(requester)}}); }
  ApiResult<std::vector<SubclusterDemandInfo>> get_demand(const std::optional<std::string>& subcluster) {
    return fetch_result(decode_demand_info, {"GET", {"demand"}, FleetFilter{.subcluster = subcluster}.to_query()});
  }
  void forget_host_shape(const std::string& id) { send_request({"DELETE", {"host-shapes", parse_name(id)}}); }

  void list_tokens(const ResultVisitor<TokenInfo>& visit) { list_results(decode_token_info, "tokens", visit); }
  ApiResult<TokenInfo> get_current_token() { return fetch_result(decode_token_info, {"GET", {"whoami"}}); }
  // `registry_urls` is comma-separated, and replaces the advertised URLs in the join string.
  ApiResult<TokenInfo> create_token(Role role, const std::optional<std::string>& name = {},
                                    const std::optional<std::string>& registry_urls = {});
  void revoke_token(const std::string& name) { send_request({"DELETE", {"tokens", name}}); }

 private:
  struct ApiRequest {
    std::string method;
    std::vector<std::string_view> path;  // the segments after /v1, not percent-encoded
    Fields query;
    std::string body;
  };

  static constexpr std::pair kBriefParameter{"brief", "true"};

  template <typename Value>
  ApiResult<Value> fetch_result(Decoder<Value> decoder, ApiRequest request) {
    return {parse_body(send_request(std::move(request))), client_.get_url(), decoder};
  }
  template <typename Value>
  void list_results(Decoder<Value> decoder, const std::string& collection, const ResultVisitor<Value>& visit,
                    const Fields& query = {}) {
    list_items(collection, query, [&](SharedJson item) { visit({std::move(item), client_.get_url(), decoder}); });
  }
  void list_items(const std::string& collection, const Fields& query, const std::function<void(SharedJson)>& visit);
  // Returns pointers that share ownership of `page`.
  std::vector<SharedJson> get_page_items(const SharedJson& page, std::string_view key) const;
  // Calls `visit` with the id and data of each server-sent event. Throws when the stream ends.
  [[noreturn]] void read_stream(const std::string& target,
                                const std::function<void(std::string_view id, std::string_view data)>& visit);
  bool has_resource(const ApiRequest& request) {
    return try_access_resource([&] { send_request(request); });
  }
  // Returns the response body.
  std::string send_request(ApiRequest request);
  void throw_if_failed(const ClientResponse& response) const;
  SharedJson parse_body(std::string_view body) const;

  RegistryClient client_;
  Millis retry_duration_;
  WallTime server_time_;
};

}  // namespace slicewatch
