#pragma once

#include "registry/api/advertised_endpoint.h"
#include "registry/api/event_streams.h"
#include "registry/api/loop_lag_monitor.h"
#include "registry/api/response_encoder.h"
#include "registry/api/state_updater.h"
#include "registry/store/store_writer.h"

namespace slicewatch {

inline constexpr std::string_view kUnconfirmedLeaseMessage = "the lease cannot be confirmed";

// Returns a 503 error. The request has had no effect, so the client may retry it at another registry.
inline HttpError make_not_leader_error(std::string_view reason) {
  return {503, fmt::format("this registry is not the leader: {}", reason), {{"Retry-After", "1"}}};
}

// The objects that all handlers share, and the methods that continue a request after its handler has returned. It
// exists for one leadership term, so callbacks may capture a reference.
struct ApiServices {
  // Calls `continuation` in a later time slice, after checking leadership again and advancing the state.
  void resume_later(const ResponseWriter& writer, Task continuation);
  // Calls `run_step` until it returns true, with heartbeats served between calls. With `needs_bulk_slot`, the request
  // holds a bulk slot of `scheduler` between calls.
  void run_incrementally(const ResponseWriter& writer, std::function<bool()> run_step, bool needs_bulk_slot = false);
  // Calls `respond` once all earlier changes are committed. If the commit fails, calls `roll_back` and sends 503 with
  // `error_prefix`, which must be a constant, and the cause.
  void run_after_commit(
      const ResponseWriter& writer, Task respond,
      std::string_view error_prefix = "the change is not committed, so a crash or failover could undo it; retry",
      Task roll_back = [] {}) const;

  EventLoop& loop;
  RegistryState& state;
  StoreWriter& store_writer;
  const Leadership& leadership;
  TokenTable& tokens;
  const AdvertisedEndpoint& endpoint;
  WallClock& clock;
  Fleet& fleet = state.get_fleet();
  SliceTable& slices = fleet.get_slices();
  Reservations& reservations = state.get_reservations();
  Requests& requests = state.get_requests();
  History& history = state.get_history();
  LoopLagMonitor lag_monitor{get_monotonic_time()};
  LongPolls long_polls{loop, std::bind_front(&ApiServices::resume_later, this)};
  EventStreams event_streams{loop, history, tokens};
  RequestScheduler scheduler{loop};
  StateUpdater updater{state, leadership, long_polls};
  ResponseEncoder encoder{loop, scheduler, clock};  // last, so that its thread is joined first
};

// A handler's argument. It is valid only during the call: a callback must copy `writer` and the values that it needs.
struct RequestContext {
  ApiServices& api;
  const HttpRequest& request;
  const ResponseWriter& writer;
  const Token& token;
  Time now;
  std::string_view id = request.path.size() > 2 ? request.path[2] : std::string_view();  // the route's {id}

  Caller get_caller() const { return {token.name, token.role == Role::kAdmin}; }
  void send_after_commit(HttpResponse response) const {
    api.run_after_commit(writer, std::bind_front(&ResponseWriter::send, writer, std::move(response)));
  }
};

}  // namespace slicewatch
