#include "registry/api/api.h"

#include "registry/api/handlers/handlers.h"

namespace slicewatch {
namespace {

void call_handler(const Route& route, const RequestContext& context) {
  try {
    route.handler(context);
  } catch (const OperationError& error) {
    send_operation_error(context.writer, error);
  } catch (const HttpError& error) {
    if (error.status != 404 || context.request.method != "DELETE") throw;
    // An earlier attempt of this request may have deleted the resource in memory, without a commit yet.
    context.api.run_after_commit(context.writer, [writer = context.writer, error] { writer.send_error(error); });
  }
}

// The heartbeat is rejected so that the agent looks for another leader. It is still recorded, so that the host does not
// count as silent if etcd recovers and this registry remains the leader.
void record_heartbeat_without_lease(ApiServices& api, const HttpRequest& request, const ResponseWriter& writer,
                                    Time now) {
  const Route* route = find_route(request);
  if (route == nullptr || !route->is_heartbeat()) return;
  if (const Token* token = api.tokens.find_token(request); token != nullptr && token->role == Role::kAgent)
    apply_heartbeat({api, request, writer, *token, now});
}

}  // namespace

Api::Api(EventLoop& loop, RegistryState& state, StoreWriter& store_writer, const Leadership& leadership,
         TokenTable& tokens, const AdvertisedEndpoint& endpoint, WallClock& clock)
    : services_{loop, state, store_writer, leadership, tokens, endpoint, clock} {
  store_writer.set_commit_listener([this] {
    services_.updater.notify_long_polls();
    services_.event_streams.send_events();
  });
}

bool Api::handle_request(const HttpRequest& request, const ResponseWriter& writer, bool was_queued) {
  const Time now = get_monotonic_time();
  if (!services_.leadership.is_lease_valid(now)) {
    record_heartbeat_without_lease(services_, request, writer, now);
    return false;
  }
  Token& token = services_.tokens.authenticate_request(request, now);
  writer.admit_client(token.role == Role::kAgent ? ConnectionPriority::kCritical : ConnectionPriority::kClient);
  writer.set_client_id(truncate_digest(token.digest));
  const Route& route = resolve_route(request);
  writer.set_route_name(route.name);
  route.check_role(token.role);
  // Agents are served before the previous leader's lease expires, so that host states are current for the first query.
  const bool is_agent_route = route.allowed_roles == kAgentRole;
  if (!is_agent_route && !services_.leadership.can_serve(now)) return false;
  const RequestContext context{services_, request, writer, token, now};
  if (is_agent_route) token.last_host_id = context.id;

  const auto serve_request = [&] {
    if (!is_agent_route) services_.updater.advance_state();
    call_handler(route, context);
  };
  RequestScheduler& scheduler = services_.scheduler;
  if (route.is_heartbeat()) scheduler.count_heartbeat();
  if (was_queued || route.request_class == RequestClass::kCritical) {
    serve_request();
  } else if (scheduler.can_run_now(route.request_class, writer.get_client_id())) {
    scheduler.run_and_charge_time([&] { writer.send_error_on_exception(std::cref(serve_request)); });
  } else {
    Task handle_later = [this, request, writer] {
      if (!handle_request(request, writer, true)) throw make_not_leader_error(kUnconfirmedLeaseMessage);
    };
    scheduler.enqueue_task(route.request_class, writer, std::move(handle_later),
                           request.body.size() + kMaxHeaderBytes / 8);
  }
  return true;
}

void Api::fail_pending_requests() {
  const HttpError error = make_not_leader_error("its leadership term has ended");
  services_.long_polls.fail_pending_polls(error);
  services_.scheduler.fail_queued_requests(error);
  services_.event_streams.close_streams();
}

void Api::run_tick() {
  const Time now = get_monotonic_time();
  const Millis lag = services_.lag_monitor.begin_tick(now);
  if (RegistryMetrics* metrics = services_.state.get_metrics()) metrics->loop_lag.observe(lag);
  services_.history.set_clock(services_.clock.get_offset());
  services_.updater.run_tick(now);
  services_.long_polls.finish_expired_polls(now);
  services_.store_writer.poll();
  // Closing the streams makes their subscribers reconnect to the current leader.
  services_.leadership.can_serve(now) ? services_.event_streams.send_events() : services_.event_streams.close_streams();
  services_.lag_monitor.end_tick(now, get_monotonic_time());
}

}  // namespace slicewatch
