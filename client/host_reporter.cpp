#include "client/host_reporter.h"

#include <charconv>

#include "os/jitter.h"
#include "protocol/problem.h"
#include "protocol/report_json.h"
#include "transport/url.h"

namespace slicewatch {
namespace {

std::optional<Millis> parse_interval_header(const ClientResponse& response) {
  const std::string_view text = find_field_value(response.headers, kIntervalHeader);
  int milliseconds = 0;
  if (!is_number(text) || std::from_chars(text.data(), text.data() + text.size(), milliseconds).ec != std::errc())
    return std::nullopt;
  return std::clamp(Millis(milliseconds), kMinInterval, kMaxInterval);
}

std::string make_heartbeat_target(const std::string& host_id, const std::string& revision) {
  return make_target({"v1", "hosts", host_id, "heartbeat"}, {{"revision", revision}});
}

}  // namespace

std::expected<void, std::string> check_host_credentials(RegistryClient& client, const std::string& host_id,
                                                        std::string_view host_key) {
  // No report has this revision, so the registry authenticates the heartbeat but does not record it.
  const ClientResponse response = client.send_request("POST", make_heartbeat_target(host_id, "doctor"), host_key);
  if (decode_problem(response.body).type == kReportRequiredProblem) return {};
  return std::unexpected(client.format_error(response));
}

void HostReporter::set_report(const Report& report) {
  std::string body = encode_report(report);
  if (body == report_body_) return;
  report_body_ = std::move(body);
  // Derived from the content, so an unchanged report causes no store write after an agent restart. 15 characters fit
  // in the registry's std::string without an allocation.
  const std::string revision = compute_fingerprint(report_body_).substr(1);
  report_target_ = make_target({"v1", "hosts", report.host_id}, {{"revision", revision}});
  heartbeat_target_ = make_heartbeat_target(report.host_id, revision);
  is_report_delivered_ = false;
}

std::expected<std::optional<ReportResponse>, std::string> HostReporter::send_heartbeat_or_report(
    RegistryClient& client) {
  using Result = std::expected<std::optional<ReportResponse>, std::string>;
  const auto previous_interval = scaled_interval_;
  Result result = (is_report_delivered_ ? send_heartbeat(client) : false).and_then([&](bool is_recorded) {
    return is_recorded ? Result() : Result(put_report(client));
  });
  has_interval_grown_ = scaled_interval_ > previous_interval;
  failure_count_ = result ? 0 : std::min(failure_count_ + 1, 100);
  return result;
}

Millis HostReporter::get_next_delay() const {
  const Millis interval = scaled_interval_.value_or(base_interval_);
  // All hosts receive a longer interval at about the same time; a random delay spreads them over the new interval.
  if (failure_count_ == 0) return has_interval_grown_ ? get_random_delay(interval) : interval;
  // A fleet that is large enough to have a scaled interval backs off further, so that retries cause no overload.
  return scaled_interval_ ? compute_backoff(failure_count_ + 4, std::min(*scaled_interval_, Millis(2000)))
                          : compute_backoff(failure_count_ - 1, Millis(1000));
}

std::expected<bool, std::string> HostReporter::send_heartbeat(RegistryClient& client) {
  const ClientResponse response = client.send_request("POST", heartbeat_target_, host_key_);
  if (response.status != 204 && response.status != 404 && response.status != 409)
    return std::unexpected(client.format_error(response));
  is_report_delivered_ = response.status == 204;
  if (is_report_delivered_) scaled_interval_ = parse_interval_header(response);
  return is_report_delivered_;
}

std::expected<ReportResponse, std::string> HostReporter::put_report(RegistryClient& client) {
  const ClientResponse response = client.send_request("PUT", report_target_, host_key_, report_body_);
  if (response.timed_out)
    return std::unexpected(client.get_url() +
                           " did not confirm the report in time: the registry or its store is slow or down");
  if (response.status != 200) return std::unexpected(client.format_error(response));
  try {
    const ReportResponse report_response = decode_report_response(response.body);
    base_interval_ = report_response.interval;
    scaled_interval_ = parse_interval_header(response);
    is_report_delivered_ = true;
    return report_response;
  } catch (const InputError& error) {
    return std::unexpected(fmt::format("invalid registry response from {}: {}", client.get_url(), error.what()));
  }
}

}  // namespace slicewatch
