#include "tests/robustness/recording_clients.h"

#include "client/api_client.h"
#include "os/clock.h"
#include "protocol/json_builder.h"
#include "util/time.h"

namespace slicewatch {
namespace {

// Longer than most freezes, so that a registry's first responses after it resumes are recorded.
constexpr std::chrono::seconds kPollTimeout{8};

void sleep_millis(int millis) { std::this_thread::sleep_for(Millis(millis)); }

}  // namespace

RecordingClients::RecordingClients(RegistryCredentials credentials, int seed) : credentials_(std::move(credentials)) {
  for (int client_index = 0; client_index < 5; ++client_index)
    threads_.emplace_back(
        [this, client_index, seed](const std::stop_token& stop) { run_reservation_client(stop, client_index, seed); });
  for (const std::string& url : credentials_.urls)
    threads_.emplace_back([this, url](const std::stop_token& stop) { poll_ready_slices(stop, url); });
  threads_.emplace_back([this](const std::stop_token& stop) { run_token_client(stop); });
}

OperationHistory RecordingClients::stop_clients() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
  RegistryClient registry(credentials_, kPollTimeout);
  read_events(registry);
  ApiClient(credentials_).list_tokens([&](const auto& token) {
    std::erase(acknowledged_tokens_, token.decode().name);
  });
  for (const std::string& name : acknowledged_tokens_) history_.lost_items.push_back("the token " + name);
  return std::move(history_);
}

void RecordingClients::run_reservation_client(const std::stop_token& stop, int client_index, int seed) {
  using Kind = RecordedOperation::Kind;
  using Result = RecordedOperation::Result;
  ClientState client{std::mt19937(static_cast<unsigned>((seed * 16) + client_index))};
  for (const std::string& url : credentials_.urls)
    client.connections.emplace_back(RegistryCredentials{{url}, credentials_.token, credentials_.pin}, Millis(1500));
  const auto draw_random = [&](unsigned count) { return static_cast<int>(client.random_engine() % count); };
  for (int round = 0; !stop.stop_requested(); ++round) {
    const std::string id = fmt::format("c{}-{}", client_index, round);
    // Client 0 holds its reservations for longer than a failover takes.
    const std::chrono::seconds ttl(client_index == 0 ? 20 : 2 + draw_random(8));
    const auto retry_until_response = [&](Kind kind, const std::string& body = "") {
      Result result = Result::kUnknown;
      while (!stop.stop_requested() && (result = send_operation(client, {kind, id, ttl}, body)) == Result::kUnknown)
        sleep_millis(20);
      return result;
    };
    const Json request_body{
        {"type", "v4"}, {"slices", 1 + draw_random(4)}, {"ttl_seconds", ttl.count()}, {"queue", draw_random(4) == 0}};
    bool has_reservation = retry_until_response(Kind::kReserve, request_body.dump()) == Result::kSucceeded;
    for (int remaining_count = client_index == 0 ? 40 : draw_random(6); has_reservation && remaining_count > 0;
         --remaining_count) {
      sleep_millis(draw_random(150));
      has_reservation = retry_until_response(draw_random(2) == 0 ? Kind::kRenew : Kind::kGet) == Result::kSucceeded;
    }
    if (has_reservation && draw_random(30) != 0) retry_until_response(Kind::kRelease);
    sleep_millis(draw_random(100));
    retry_until_response(Kind::kGet);
  }
}

RecordedOperation::Result RecordingClients::send_operation(ClientState& client, RecordedOperation operation,
                                                           const std::string& body) {
  constexpr std::array kMethods{"PUT", "POST", "GET", "DELETE"};
  const std::string target =
      "/v1/reservations/" + operation.id + (operation.kind == RecordedOperation::Kind::kRenew ? "/renew" : "");
  RegistryClient& registry = client.connections.at(client.random_engine() % client.connections.size());
  operation.time.start = get_monotonic_time();
  const ClientResponse response =
      registry.send_request(kMethods.at(static_cast<std::size_t>(operation.kind)), target, {}, body);
  operation.time.end = get_monotonic_time() + Millis(1);
  if (response.status == 404 || response.status == 409) operation.result = RecordedOperation::Result::kRejected;
  if (response.status / 100 == 2) operation.result = RecordedOperation::Result::kSucceeded;
  if (response.status / 100 == 2 && !response.body.empty()) {
    Json document = parse_json(response.body);
    if (document["fence"].is_number()) operation.fence = document["fence"];
    for (const Json& worker : document["workers"]) operation.host_ids.push_back(worker["host_id"]);
  }
  const std::scoped_lock lock(mutex_);
  return history_.operations.emplace_back(std::move(operation)).result;
}

void RecordingClients::poll_ready_slices(const std::stop_token& stop, const std::string& url) {
  RegistryClient registry({{url}, credentials_.token, credentials_.pin}, kPollTimeout);
  for (; !stop.stop_requested(); sleep_millis(50)) {
    const Time request_time = get_monotonic_time();
    const ClientResponse response = registry.send_request("GET", "/v1/slices?state=ready");
    HostObservation observation{{request_time, get_monotonic_time() + Millis(1)}};
    if (response.status != 200) continue;
    const Json page = parse_json(response.body);
    for (const Json& slice : page["slices"]) {
      for (const Json& host : slice["hosts"]) observation.host_ids.push_back(host["host_id"]);
    }
    const std::scoped_lock lock(mutex_);
    history_.ready_observations.push_back(std::move(observation));
  }
}

void RecordingClients::run_token_client(const std::stop_token& stop) {
  RegistryClient registry(credentials_, Millis(1500));
  for (int count = 0; !stop.stop_requested(); ++count, sleep_millis(300)) {
    const std::string name = fmt::format("t{}", count);
    if (registry.send_request("POST", "/v1/tokens", {}, Json{{"role", "reader"}, {"name", name}}.dump()).status == 201)
      acknowledged_tokens_.push_back(name);
    read_events(registry);
  }
}

// Starts at the last event that was read, to verify that it is unchanged.
void RecordingClients::read_events(RegistryClient& registry) {
  const ClientResponse response = registry.send_request(
      "GET", fmt::format("/v1/events?limit=1000&after={}", std::max<std::int64_t>(0, last_sequence_ - 1)));
  if (response.status != 200 && response.status != 410) return;
  const Json events = parse_json(response.body)["events"];
  const std::scoped_lock lock(mutex_);
  if (last_sequence_ > 0 && (events.empty() || events[0].dump() != last_event_))
    history_.lost_items.push_back("the event " + last_event_);
  last_sequence_ = 0;
  for (const Json& event : events) {
    last_sequence_ = event["sequence"];
    last_event_ = event.dump();
    const Time time = WallClock().get_offset().from_wall(parse_rfc3339(event["time"].get<std::string>()));
    if (event["type"] == "host_dead")
      history_.dead_observations.push_back({{time, time + std::chrono::seconds(1)}, {event["host_id"]}});
  }
}

}  // namespace slicewatch
