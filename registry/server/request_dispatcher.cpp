#include "registry/server/request_dispatcher.h"

#include "protocol/json_builder.h"
#include "protocol/metrics_writer.h"
#include "protocol/problem.h"
#include "registry/api/registry_metrics.h"
#include "registry/web/static_files.h"

namespace slicewatch {
namespace {

bool is_get_request(const HttpRequest& request, std::string_view path) {
  return request.path.size() == 1 && request.method == "GET" && request.path[0] == path;
}

// The text contains no address, because the client may be unauthenticated.
const char* get_unavailability_reason(const ReplicaContext& context, const TermManager& terms, Time now) {
  if (terms.get_leadership() && terms.get_leadership()->is_lease_valid(now)) return "a takeover is in progress";
  if (terms.get_term() != nullptr) return "the lease cannot be confirmed because etcd is not responding";
  return context.store_error.empty() ? "it is a standby" : "the store is unavailable; see the registry's log";
}

void record_agent_contact(ReplicaContext& context, const HttpRequest& request, Time now) {
  if (request.method == "GET" || request.path.size() < 3 || request.path[1] != "hosts") return;
  const Token* token = context.tokens.find_token(request);
  if (token != nullptr && token->role == Role::kAgent) context.agent_contacts.add_contact(request.path[2], now);
}

void dispatch_request(ReplicaContext& context, const TermManager& terms, const HttpRequest& request,
                      const ResponseWriter& response_writer) {
  Term* term = terms.get_term();
  if (request.path.size() > 1 && term != nullptr && term->get_api().handle_request(request, response_writer)) return;
  if (request.path.size() <= 1 && request.method == "GET") {
    if (const auto file = find_static_file(request.path.empty() ? std::string_view() : request.path[0])) {
      response_writer.send(*file);
      return;
    }
  }
  const Time now = get_monotonic_time();
  const bool is_serving = term != nullptr && term->get_leadership().can_serve(now);
  if (is_get_request(request, "healthz") || (is_serving && is_get_request(request, "readyz"))) {
    response_writer.send({.body = dump_json({{"status", "ok"}})});
    return;
  }
  if (is_serving && term->get_api().handle_request(request, response_writer)) return;

  if (is_get_request(request, "metrics") && !context.tokens.get_tokens_by_name().empty()) {
    if (context.tokens.authenticate_request(request, now).role == Role::kAgent)
      throw HttpError(403, "an agent token cannot read metrics");
    if (!context.settings.fleet_config.metrics_enabled) throw HttpError(404, "metrics are disabled");
    response_writer.send({.body = format_standby_metrics(), .content_type = MetricsWriter::kContentType});
    return;
  }
  if (context.etcd && term == nullptr) record_agent_contact(context, request, now);
  response_writer.send_error(make_not_leader_error(get_unavailability_reason(context, terms, now)));
}

}  // namespace

HttpService make_request_dispatcher(ReplicaContext& context, const TermManager& terms) {
  HttpService service{std::bind_front(dispatch_request, std::ref(context), std::cref(terms)), encode_problem};
  if (context.settings.fleet_config.metrics_enabled) {
    service.on_response = [&terms](const char* route, int status, auto duration) {
      if (const Term* term = terms.get_term())
        term->get_state().get_metrics()->requests.record_request(route, status, duration);
    };
  }
  return service;
}

}  // namespace slicewatch
