#include "bench/load/load_generator.h"

#include <sys/epoll.h>

#include "client/host_reporter.h"
#include "os/clock.h"
#include "os/jitter.h"
#include "protocol/report_json.h"
#include "util/text.h"

namespace slicewatch {
namespace {

constexpr std::size_t kReportConnectionCount = 256;

}  // namespace

LoadGenerator::LoadGenerator(Options options, std::vector<Report> reports)
    : options_(std::move(options)),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      slots_(options_.shared_connection_count == 0 ? reports.size()
                                                   : options_.shared_connection_count + kReportConnectionCount),
      last_iteration_time_(get_monotonic_time()) {
  for (Report& report : reports) hosts_.push_back({std::move(report)});
  if (!options_.urls.front().starts_with("https:")) return;
  tls_.reset(SSL_CTX_new(TLS_client_method()));
  SSL_CTX_set_mode(tls_.get(),
                   SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  // OpenSSL's default order. If the system's configuration prefers P-384, a handshake costs several times as much.
  SSL_CTX_set1_groups_list(tls_.get(), "X25519:P-256");
  SSL_CTX_set_read_ahead(tls_.get(), 1);
}

void LoadGenerator::run_iteration() {
  const Time now = get_monotonic_time();
  for (; started_count_ < hosts_.size() && started_count_ < joined_count_ + options_.max_concurrent_joins;
       ++started_count_)
    schedule_request(started_count_, now);
  const std::chrono::duration<double> elapsed = now - std::exchange(last_iteration_time_, now);
  if (has_joined()) pending_change_count_ += options_.changes_per_second * elapsed.count();
  for (; pending_change_count_ >= 1; --pending_change_count_) change_random_report(now);
  while (!schedule_.empty() && schedule_.top().first <= now) {
    const auto [due_time, index] = schedule_.top();
    schedule_.pop();
    if (hosts_[index].due_time == due_time && index < hosts_.size() - frozen_count_) queue_host_request(index, now);
  }
  if (options_.shared_connection_count == 0 && now >= next_timeout_check_) {
    next_timeout_check_ = now + Millis(100);
    for (ConnectionSlot& slot : slots_) {
      if (!slot.pending_requests.empty() && now - slot.pending_requests.front().send_time > kHeartbeatTimeout)
        close_connection(slot, now);
    }
  }
  for (ConnectionSlot* slot : std::exchange(slots_to_flush_, {})) {
    if (slot->connection && !slot->connection->flush_output()) close_connection(*slot, now);
  }
  std::array<epoll_event, 256> events{};
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 1);
  for (int index = 0; index < count; ++index) process_io(slots_[events.at(index).data.u32], get_monotonic_time());
}

void LoadGenerator::freeze_hosts(std::size_t count) {
  const Time now = get_monotonic_time();
  for (std::size_t index = hosts_.size() - std::max(count, frozen_count_); index < hosts_.size(); ++index)
    queue_host_request(index, now);
  frozen_count_ = count;
}

void LoadGenerator::schedule_request(std::size_t host_index, Time due_time) {
  hosts_[host_index].due_time = due_time;
  schedule_.emplace(due_time, host_index);
}

std::string LoadGenerator::format_request_head(const Host& host, const char* method, const char* route) const {
  return fmt::format(
      "{0} /v1/hosts/{1}{2}?revision={3:015} HTTP/1.1\r\nHost: registry\r\nAuthorization: Bearer {4}\r\n"
      "Slicewatch-Host-Key: {1:0>64}\r\n",
      method, host.report.host_id, route, host.revision, options_.token);
}

// Reports use separate connections, because their responses wait for a store commit and would delay heartbeats.
std::uint32_t LoadGenerator::select_slot(std::size_t host_index) const {
  const std::size_t shared_count = options_.shared_connection_count;
  if (shared_count == 0) return static_cast<std::uint32_t>(host_index);
  return static_cast<std::uint32_t>(hosts_[host_index].is_report_delivered
                                        ? host_index % shared_count
                                        : shared_count + (host_index % kReportConnectionCount));
}

void LoadGenerator::queue_host_request(std::size_t host_index, Time now) {
  Host& host = hosts_[host_index];
  const std::uint32_t slot_index = select_slot(host_index);
  ConnectionSlot& slot = slots_[slot_index];
  // One thread cannot complete more TLS handshakes than this within kHeartbeatTimeout.
  constexpr std::size_t kMaxConcurrentHandshakes = 300;
  if (!slot.connection && connecting_count_ == kMaxConcurrentHandshakes) {
    schedule_request(host_index, now + Millis(100 + (random_() % 200)));
    return;
  }
  if (!slot.connection && !std::exchange(slot.is_connecting, true)) ++connecting_count_;
  if (!slot.connection)
    slot.connection =
        std::make_unique<LoadConnection>(parse_int(get_last_segment(options_.urls[slot.url_index], ':'), 1, 65535),
                                         tls_.get(), epoll_.get(), slot_index);
  if (host.is_report_delivered) {
    slot.connection->queue_request(host.heartbeat_request);
  } else {
    const std::string body = encode_report(host.report);
    slot.connection->queue_request(
        fmt::format("{}Content-Length: {}\r\n\r\n{}", format_request_head(host, "PUT", ""), body.size(), body));
    host.heartbeat_request = format_request_head(host, "POST", "/heartbeat") + "Content-Length: 0\r\n\r\n";
    ++statistics_.report_count;
  }
  host.due_time = Time::max();
  slot.pending_requests.push_back({host_index, now});
  slots_to_flush_.push_back(&slot);
}

void LoadGenerator::process_io(ConnectionSlot& slot, Time now) {
  if (!slot.connection) return;
  const bool is_open = slot.connection->flush_output() && slot.connection->read_input();
  for (std::optional<LoadConnection::Response> response;
       !slot.pending_requests.empty() && (response = slot.connection->take_response());
       slot.pending_requests.pop_front()) {
    connecting_count_ -= std::exchange(slot.is_connecting, false) ? 1 : 0;
    handle_response(slot.pending_requests.front(), *response, now);
  }
  if (!is_open) close_connection(slot, now);
}

void LoadGenerator::handle_response(const PendingRequest& request, LoadConnection::Response response, Time now) {
  Host& host = hosts_[request.host_index];
  const Millis interval = response.interval_ms == 0 ? kDefaultInterval : Millis(response.interval_ms);
  if (response.status == 204) {
    ++statistics_.heartbeat_count;
    statistics_.max_heartbeat_latency = std::max(statistics_.max_heartbeat_latency, now - request.send_time);
    schedule_heartbeat(request, interval, now);
  } else if (response.status == 200) {
    host.is_report_delivered = true;
    joined_count_ += std::exchange(host.has_joined, true) ? 0 : 1;
    schedule_heartbeat(request, interval, now);
  } else if (response.status == 404 || response.status == 409) {
    host.is_report_delivered = false;
    schedule_request(request.host_index, now);
  } else {
    ++statistics_.failure_count;
    schedule_request(request.host_index, request.send_time + compute_backoff(4, Millis(1000)));
  }
}

// Each host keeps a fixed phase, so that hosts that this thread served late do not become synchronised.
void LoadGenerator::schedule_heartbeat(const PendingRequest& request, Millis interval, Time now) {
  Host& host = hosts_[request.host_index];
  if (std::exchange(host.interval, interval) != interval)
    host.next_heartbeat_time = request.send_time + Millis(random_() % interval.count());
  if (host.next_heartbeat_time <= now)
    host.next_heartbeat_time += interval * (1 + ((now - host.next_heartbeat_time) / interval));
  schedule_request(request.host_index, std::min(host.next_heartbeat_time, request.send_time + interval));
}

void LoadGenerator::close_connection(ConnectionSlot& slot, Time now) {
  connecting_count_ -= std::exchange(slot.is_connecting, false) ? 1 : 0;
  slot.connection.reset();
  slot.url_index = (slot.url_index + 1) % options_.urls.size();
  for (const PendingRequest& request : std::exchange(slot.pending_requests, {})) handle_response(request, {}, now);
}

// Toggles the chips of a host between idle and busy. The second half of the hosts stays idle for reservations.
void LoadGenerator::change_random_report(Time now) {
  const std::size_t index = random_() % ((hosts_.size() + 1) / 2);
  Host& host = hosts_[index];
  if (host.due_time == Time::max()) return;
  for (Chip& chip : host.report.chips) chip.use = chip.use == ChipUse::kIdle ? ChipUse::kBusy : ChipUse::kIdle;
  ++host.revision;
  host.is_report_delivered = false;
  schedule_request(index, now);
}

}  // namespace slicewatch
