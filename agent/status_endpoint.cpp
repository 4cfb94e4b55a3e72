#include "agent/status_endpoint.h"

#include "protocol/json_builder.h"
#include "protocol/problem.h"
#include "protocol/report_json.h"

namespace slicewatch {
namespace {

Json parse_verdict_or_null(const std::string& text) {
  try {
    return text.empty() ? Json() : parse_json(text);
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace

void StatusEndpoint::handle_request(const HttpRequest& request, const ResponseWriter& writer) {
  // Prevents DNS rebinding: a web page could resolve its own host name to 127.0.0.1 and read the response.
  if (const auto host = find_field_value(request.headers, "Host"); !host.empty() && !is_loopback_authority(host)) {
    throw HttpError(403, "the Host header must be a loopback address or localhost");
  }
  const std::string path = fmt::format("/{}", fmt::join(request.path, "/"));
  if (path != "/healthz" && path != "/v1/status" && path != "/metrics")
    throw HttpError(404, kUnknownRouteProblem, "no such route: try /v1/status");
  if (request.method != "GET") throw HttpError(405, "this endpoint is read-only", {{"Allow", "GET"}});
  if (path == "/healthz") {
    writer.send({.body = R"({"status":"ok"})"});
  } else {
    path == "/metrics" ? serve_metrics(writer) : serve_status(request, writer);
  }
}

void StatusEndpoint::serve_status(const HttpRequest& request, const ResponseWriter& writer) {
  writer.set_route_name("GET /v1/status");
  std::optional<Goal> goal;
  if (const auto text = find_field_value(request.query, "wait_for"); !text.empty()) {
    goal = with_error_context("wait_for", [&] { return parse_enum<Goal>(text); });
    writer.disable_timing();
  }
  queues_[goal].pending_requests.push_back(writer);
  serve_pending_requests(goal);
}

void StatusEndpoint::serve_metrics(const ResponseWriter& writer) {
  writer.set_route_name("GET /metrics");
  if (!metrics_.is_enabled()) throw HttpError(404, "metrics are disabled on this host or on the registry");
  const auto assessment = fact_store_.get_assessment();
  LinkState state = heartbeat_loop_.has_joined() ? LinkState::kDisconnected : LinkState::kNotJoined;
  if (heartbeat_loop_.get_status().is_connected) state = LinkState::kConnected;
  writer.send({.body = metrics_.format_metrics({assessment, assessment ? &assessment->report : nullptr}, state),
               .content_type = MetricsWriter::kContentType});
}

void StatusEndpoint::serve_pending_requests(std::optional<Goal> goal) {
  RequestQueue& queue = queues_[goal];
  if (queue.pending_requests.empty() || !queue.active_requests.empty()) return;
  queue.active_requests.swap(queue.pending_requests);
  queue.executor.post([this, &queue, goal] {
    loop_.post([this, &queue, goal,
                response = HttpResponse{.body = format_status(heartbeat_loop_.fetch_verdict(queue.client, goal))}] {
      for (const ResponseWriter& writer : std::exchange(queue.active_requests, {})) writer.send(response);
      serve_pending_requests(goal);
    });
  });
}

std::string StatusEndpoint::format_status(const std::string& verdict) {
  const auto assessment = fact_store_.get_assessment();
  const HeartbeatLoop::Status link_status = heartbeat_loop_.get_status();
  Json status = Json::object();
  status["report"] = assessment ? report_to_json(assessment->report) : Json();
  status["registry"]["connected"] = link_status.is_connected;
  if (!link_status.url.empty()) status["registry"]["url"] = link_status.url;
  if (!link_status.credentials_id.empty()) status["registry"]["access_id"] = link_status.credentials_id;
  if (!link_status.error.empty()) status["registry"]["error"] = link_status.error;
  if (!link_status.warning.empty()) status["registry"]["warning"] = link_status.warning;
  status["slice"] = parse_verdict_or_null(verdict);
  return dump_json(status);
}

}  // namespace slicewatch
