#include "agent/heartbeat_loop.h"

#include "os/clock.h"
#include "os/log.h"
#include "os/service_manager.h"

namespace slicewatch {
namespace {

void log_report_changes(const Report* previous, const Report& report) {
  if (previous == nullptr || previous->slice != report.slice || previous->host_id != report.host_id) {
    const auto& slice = report.slice;
    log_info("host {} has {} and is {}", report.host_id, format_count(report.chips.size(), "chip"),
             slice ? fmt::format("in the {} slice {}", slice->shape.pod_type, slice->name) : "in no slice");
  }
  for (const Problem& problem : report.problems) {
    if (previous == nullptr || !std::ranges::contains(previous->problems, problem)) log_warning("{}", problem.message);
  }
}

}  // namespace

void HeartbeatLoop::set_local_credentials(CredentialLookup credentials) {
  const std::scoped_lock lock(mutex_);
  local_credentials_ = std::move(credentials);
}

void HeartbeatLoop::select_credentials() {
  std::unique_lock lock(mutex_);
  const CredentialLookup credentials = local_credentials_.empty() ? metadata_credentials_ : local_credentials_;
  lock.unlock();
  credential_selector_.update_credentials(credentials, get_monotonic_time());
  lock.lock();
  if (selected_credentials_ == credential_selector_.get_credentials()) return;
  selected_credentials_ = credential_selector_.get_credentials();
  credentials_id_ = selected_credentials_ ? compute_credentials_fingerprint(*selected_credentials_) : "";
}

HeartbeatLoop::Status HeartbeatLoop::get_status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

bool HeartbeatLoop::has_joined() const {
  const std::scoped_lock lock(mutex_);
  return selected_credentials_.has_value();
}

std::string HeartbeatLoop::fetch_verdict(std::optional<RegistryClient>& client, std::optional<Goal> goal) const {
  const std::chrono::seconds long_poll_timeout(goal ? 2 : 0);
  const Status status = get_status();
  RegistryClient* registry = update_client(client, kHeartbeatTimeout + long_poll_timeout);
  if (registry == nullptr || !status.is_connected || status.slice_id.empty()) return "";
  Fields query;
  if (goal)
    query = {{"brief", "true"},
             {"wait_for", std::string(to_string(*goal))},
             {"wait_seconds", std::to_string(long_poll_timeout.count())}};
  ClientResponse response =
      registry->send_request("GET", make_target({"v1", "slices", status.slice_id}, query), host_key_);
  return response.status == 200 ? std::move(response.body) : "";
}

void HeartbeatLoop::run_loop() {
  std::optional<RegistryClient> client;
  HostReporter reporter(host_key_);
  SharedAssessment assessment;
  std::string current_slice_id;
  Time due_time = get_monotonic_time();
  while (true) {
    // A changed report is sent immediately instead of at the next heartbeat.
    if (auto new_assessment = fact_store_->wait_for_assessment(assessment, due_time - get_monotonic_time());
        new_assessment != assessment) {
      log_report_changes(assessment ? &assessment->report : nullptr, new_assessment->report);
      assessment = std::move(new_assessment);
      metadata_credentials_ = find_credentials_in_metadata(fact_store_->read_facts(&Facts::metadata));
      reporter.set_report(assessment->report);
      const auto& membership = assessment->report.slice;
      current_slice_id = membership ? make_slice_id(*membership) : "";
    }
    due_time = get_monotonic_time();
    has_progressed_ = true;
    select_credentials();
    if (RegistryClient* registry = update_client(client, kHeartbeatTimeout); registry == nullptr) {
      // Before the first assessment, the metadata may still provide a join string.
      if (assessment)
        set_status(
            {.error = credential_selector_.get_error().empty() ? kNotJoinedMessage : credential_selector_.get_error()});
    } else if (assessment && assessment->is_provisional) {
      set_status({.error = "waiting for the metadata server to provide the host id; use_metadata = false skips this"});
    } else if (assessment) {
      send_heartbeat_or_report(reporter, *registry, current_slice_id);
    }
    due_time += reporter.get_next_delay();
  }
}

void HeartbeatLoop::send_heartbeat_or_report(HostReporter& reporter, RegistryClient& registry,
                                             const std::string& reported_slice_id) {
  const auto start_time = std::chrono::steady_clock::now();
  const auto result = reporter.send_heartbeat_or_report(registry);
  const auto response = result.value_or(std::nullopt);
  if (response) metrics_->set_enabled_by_registry(response->metrics_enabled);
  metrics_->record_exchange(result.has_value(), std::chrono::steady_clock::now() - start_time);
  if (result) credential_selector_.record_success();
  set_status({result.has_value(), registry.get_url(), result.error_or(""), reported_slice_id, credentials_id_,
              credential_selector_.get_error()});
  if (!response) return;
  if (response->chips_per_host > 0)
    fact_store_->update_facts([&](Facts& facts) { facts.host_state.min_chip_count = response->chips_per_host; });
  if (response->forgotten) {
    fact_store_->update_facts([](Facts& facts) {
      facts.host_state.chip_models.clear();
      facts.host_state.min_chip_count = 0;
    });
  }
}

RegistryClient* HeartbeatLoop::update_client(std::optional<RegistryClient>& client, Millis timeout) const {
  const std::scoped_lock lock(mutex_);
  if (!selected_credentials_) return nullptr;
  if (!client || client->get_credentials() != *selected_credentials_)
    client.emplace(*selected_credentials_, timeout, PersistentHttpClient());
  return &*client;
}

void HeartbeatLoop::set_status(const Status& status) {
  std::unique_lock lock(mutex_);
  const Status previous = std::exchange(status_, status);
  lock.unlock();
  // If several URLs are unreachable, each attempt has a different URL and error, which is not logged as a change.
  const bool is_only_url_rotation = !status.is_connected && !previous.is_connected && !status.url.empty() &&
                                    !previous.url.empty() && previous.url != status.url &&
                                    previous.credentials_id == status.credentials_id;
  const bool has_changed =
      previous.is_connected != status.is_connected || previous.url != status.url || previous.error != status.error;
  if ((!has_changed || is_only_url_rotation) && previous.warning == status.warning) return;
  std::string message = status.is_connected ? "reporting to " + status.url : status.error;
  if (!status.warning.empty()) message += "; keeping the last join string until a restart: " + status.warning;
  (status.is_connected && status.warning.empty()) ? log_info("{}", message) : log_warning("{}", message);
  notify_status(message);
}

}  // namespace slicewatch
