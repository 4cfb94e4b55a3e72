#pragma once

#include "registry/api/request_context.h"

namespace slicewatch {

// The HTTP API of one leadership term. It authenticates, routes and schedules each request, then calls a handler in
// handlers/. It advances the state to the current time before every handler except those for agents.
class Api {
 public:
  Api(EventLoop& loop, RegistryState& state, StoreWriter& store_writer, const Leadership& leadership,
      TokenTable& tokens, const AdvertisedEndpoint& endpoint, WallClock& clock);

  // Returns false, and sends no response, if `leadership` does not allow serving `request`.
  bool handle_request(const HttpRequest& request, const ResponseWriter& writer, bool was_queued = false);
  // Sends 503 to all queued requests and long polls, and closes all event streams.
  void fail_pending_requests();
  // Must be called every Liveness::kTickInterval.
  void run_tick();

 private:
  ApiServices services_;
};

}  // namespace slicewatch
