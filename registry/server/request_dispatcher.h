#pragma once

#include "registry/server/term_manager.h"

namespace slicewatch {

// Returns a service that passes each HTTP request to the current Term's Api. It also serves the static files, the
// health endpoints, and the responses of a registry that is not the leader.
HttpService make_request_dispatcher(ReplicaContext& context, const TermManager& terms);

}  // namespace slicewatch
