#pragma once

// Each resource has one file in this directory, which defines its handlers and registers them in `add_*_routes`.

#include "protocol/responses.h"
#include "registry/api/query.h"
#include "registry/api/router.h"

namespace slicewatch {

void add_capacity_request_routes(std::vector<Route>& routes);
void add_cordon_routes(std::vector<Route>& routes);
void add_event_routes(std::vector<Route>& routes);
void add_fleet_summary_routes(std::vector<Route>& routes);
void add_host_routes(std::vector<Route>& routes);
void add_reservation_routes(std::vector<Route>& routes);
void add_slice_routes(std::vector<Route>& routes);
void add_token_routes(std::vector<Route>& routes);

// Records the heartbeat without sending a response.
Fleet::HeartbeatResult apply_heartbeat(const RequestContext& context);
// Returns the host with the id in the path. Throws HttpError 404.
HostView resolve_host(const RequestContext& context);
// Returns the slice with the id, name or alias `name`. Throws HttpError 404, or 409 if `name` is ambiguous.
SharedVerdict resolve_slice(const RequestContext& context, std::string_view name);
// Calls `read_field` if the JSON body has the field `key`. The body may be empty. Throws InputError for any other key.
void read_optional_field(const HttpRequest& request, std::string_view key,
                         const std::function<void(const JsonField&)>& read_field);
// Returns the empty string if the header is absent. Throws InputError.
std::string parse_idempotency_key(const HttpRequest& request);
void send_operation_error(const ResponseWriter& writer, const OperationError& error);

// Scanning this many hosts takes about 1 ms.
inline constexpr std::size_t kHostsPerStep = 2000;

// Calls `extend_page` in successive time slices until the page is complete, then passes the page to `on_complete`.
template <typename Item>
void read_page_incrementally(const RequestContext& context, const auto& extend_page, const auto& on_complete) {
  const auto run_step = [extend_page, on_complete, page = PartialPage<Item>()]() mutable {
    page = extend_page(std::move(page));
    if (page.is_unfinished) return false;
    on_complete(std::move(page));
    return true;
  };
  context.api.run_incrementally(context.writer, run_step, true);
}

// Reads a page as `read_page_incrementally` does, and sends the body that `encode` returns for it.
template <typename Item>
void send_page(const RequestContext& context, const auto& extend_page, auto encode) {
  read_page_incrementally<Item>(context, extend_page, [&api = context.api, writer = context.writer, encode](auto page) {
    api.encoder.send_response(writer, std::bind_front(encode, std::move(page)));
  });
}

}  // namespace slicewatch
