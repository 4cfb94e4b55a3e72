#include "os/log.h"
#include "protocol/problem.h"
#include "protocol/report_json.h"
#include "registry/api/handlers/handlers.h"

namespace slicewatch {
namespace {

std::string_view read_revision(const HttpRequest& request) {
  const std::string_view revision = find_field_value(request.query, "revision");
  if (revision.size() > kMaxNameBytes || !is_visible_ascii(revision))
    throw InputError("revision: expected 1 to {} ASCII characters that change with the report", kMaxNameBytes);
  return revision;
}

Digest read_host_key_digest(const HttpRequest& request) {
  const std::string_view key = find_field_value(request.headers, kHostKeyHeader);
  if (key.empty() || key.size() > kMaxNameBytes)
    throw InputError("the header {} must contain a secret of 1 to {} bytes", kHostKeyHeader, kMaxNameBytes);
  return compute_sha256(key);
}

// Every response carries the scaled interval, so that changing it needs no new report and no store write.
Fields make_interval_header(const Fleet& fleet) {
  const auto interval = fleet.get_scaled_interval();
  return interval ? Fields{{kIntervalHeader, std::to_string(interval->count())}} : Fields();
}

HttpError make_wrong_key_error(std::string_view host_id) {
  return {403, fmt::format("the host id {} belongs to another key until that host is dead. If two machines share "
                           "the id, set a different --host-id on one of them",
                           quote_text(host_id))};
}

void handle_put_report(const RequestContext& context) {
  Fleet& fleet = context.api.fleet;
  const std::string_view id = context.id;
  Report report = decode_report(context.request.body);
  if (report.host_id != id)
    throw InputError("host_id: {} differs from the id {} in the path", quote_text(report.host_id), quote_text(id));
  if (report.slice) report.slice->alias.clear();
  const int reported_chip_count = report.slice ? report.slice->shape.chips_per_host : 0;
  const auto result =
      fleet.put_report(std::move(report), read_revision(context.request), read_host_key_digest(context.request),
                       context.api.lag_monitor.estimate_arrival_time(context.writer, context.now));
  if (result == Fleet::PutReportResult::kWrongKey) throw make_wrong_key_error(id);
  if (result == Fleet::PutReportResult::kFleetFull) {
    throw HttpError(422, fmt::format("the registry is at its limit of {}: forget some, or raise max_hosts",
                                     format_count(fleet.get_config().max_hosts, "host")));
  }
  if (result == Fleet::PutReportResult::kSliceFull)
    throw HttpError(422, fmt::format("the slice is at the limit of {} hosts", kMaxHostsPerSlice));
  if (result == Fleet::PutReportResult::kRebound) log_info("the dead host {} reported with a new key", quote_text(id));

  ReportResponse body{fleet.get_config().liveness.interval, fleet.take_forgotten_flag(id),
                      fleet.get_config().metrics_enabled};
  if (const auto& slice = fleet.find_host(id)->record.report->slice;
      slice && slice->shape.chips_per_host > reported_chip_count)
    body.chips_per_host = slice->shape.chips_per_host;
  const HttpResponse response{.body = encode_report_response(body), .headers = make_interval_header(fleet)};
  result == Fleet::PutReportResult::kAlreadyStored ? context.writer.send(response)
                                                   : context.send_after_commit(response);
}

// Errors are sent without an exception, because every host gets one at the same time after the database is lost.
void handle_heartbeat(const RequestContext& context) {
  const ResponseWriter& writer = context.writer;
  switch (apply_heartbeat(context)) {
    case Fleet::HeartbeatResult::kAccepted:
      writer.send({.status = 204, .headers = make_interval_header(context.api.fleet)});
      break;
    case Fleet::HeartbeatResult::kUnknownHost:
      writer.send_error({404, kReportRequiredProblem, "this host is not registered: send the report"});
      break;
    case Fleet::HeartbeatResult::kSendReport:
      writer.send_error(
          {409, kReportRequiredProblem, "the stored report or settings are out of date: send the report"});
      break;
    case Fleet::HeartbeatResult::kWrongKey:
      writer.send_error(make_wrong_key_error(context.id));
  }
}

void handle_get_host(const RequestContext& context) {
  context.writer.send({.body = encode_host(resolve_host(context), context.api.clock.get_offset())});
}

void handle_list_hosts(const RequestContext& context) {
  Fleet& fleet = context.api.fleet;
  const Query query(context.request, {"state", "hostname", "slice", "after", "limit"}, Query::Filters::kAll);
  const auto slice_id =
      query.parse_parameter("slice", [&](std::string_view name) { return resolve_slice(context, name)->id; });
  const auto extend_page = [&fleet, filter = query.parse_filter(context.api.slices),
                            state = query.parse_parameter("state", parse_enum<HostState>), slice_id,
                            hostname = query.get_string("hostname"),
                            page_request = query.parse_page_request(kHostsPerStep)](PartialPage<HostView> page) {
    return fleet.list_hosts(filter, state, hostname, page_request, slice_id.value_or(""), std::move(page));
  };
  send_page<HostView>(context, extend_page, encode_hosts);
}

void handle_forget_host(const RequestContext& context) {
  context.api.fleet.forget_host(resolve_host(context).report->host_id);
  context.send_after_commit({.status = 204});
}

}  // namespace

Fleet::HeartbeatResult apply_heartbeat(const RequestContext& context) {
  return context.api.fleet.record_heartbeat(context.id, read_revision(context.request),
                                            read_host_key_digest(context.request),
                                            context.api.lag_monitor.estimate_arrival_time(context.writer, context.now));
}

HostView resolve_host(const RequestContext& context) {
  auto host = context.api.fleet.find_host_view(context.id);
  if (!host) throw HttpError(404, "no host has the id " + quote_text(context.id));
  return std::move(*host);
}

void add_host_routes(std::vector<Route>& routes) {
  routes.push_back({"POST /v1/hosts/{id}/heartbeat", kAgentRole, handle_heartbeat, RequestClass::kCritical});
  routes.push_back({"PUT /v1/hosts/{id}", kAgentRole, handle_put_report, RequestClass::kReport});
  routes.push_back({"GET /v1/hosts/{id}", kReaderRoles, handle_get_host});
  routes.push_back({"DELETE /v1/hosts/{id}", kAdminRole, handle_forget_host});
  routes.push_back({"GET /v1/hosts", kReaderRoles, handle_list_hosts, RequestClass::kBulk});
}

}  // namespace slicewatch
