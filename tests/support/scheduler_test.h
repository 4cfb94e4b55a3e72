#pragma once

#include "protocol/json_builder.h"
#include "protocol/request_json.h"
#include "protocol/reservation_json.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/virtual_fleet.h"

namespace slicewatch {

// A fixture that calls a RegistryState on virtual time in the same way as the API handlers.
class SchedulerTest : public testing::Test {
 protected:
  // Adds a slice whose host ids are `name` followed by the worker id: "a0", "a1" and so on.
  void add_slice(const std::string& name, const SliceShape& shape = kTwoHostV4, const Labels& labels = {}) {
    for (int worker_id = 0; worker_id < shape.host_count; ++worker_id) {
      Report host = make_host_report(name + std::to_string(worker_id), name, worker_id, shape);
      host.labels = labels;
      fleet.put_report(host);
    }
  }

  // `spec_json` is a JSON object without its braces. Returns `format_reservation(id)`, or the error message.
  std::string put_reservation(const std::string& id, std::string_view spec_json = R"("type":"v4-16")",
                              const Caller& caller = {"ann"}) {
    return get_result_or_error([&] {
      const Json spec = parse_json(fmt::format("{{{}}}", spec_json));
      fleet.get_state().get_reservations().put_reservation(id, reservation_spec_from_json(JsonField(spec)), caller,
                                                           fleet.get_time());
      return format_reservation(id);
    });
  }

  // Returns the state and the slice names, as in "held: a b" or "queued:", or "not found" if `id` does not exist.
  std::string format_reservation(const std::string& id) {
    if (!fleet.get_state().get_reservations().contains(id)) return "not found";
    const ReservationView view = fleet.get_state().get_reservations().get_view(id);
    std::string text = fmt::format("{}:", to_string(view.get_state()));
    for (const SliceCondition& slice : view.conditions) text += ' ' + slice.name;
    return text;
  }

  void release_reservation(const std::string& id) {
    fleet.get_state().get_reservations().release_reservation(id, {"ann"});
  }

  // `spec_json` is a JSON object without its braces. Returns `format_allocations(requester)`, or the error message.
  std::string put_request(const std::string& requester, std::string_view spec_json, const Caller& caller = {"ann"}) {
    return get_result_or_error([&] {
      const Json spec = parse_json(fmt::format("{{{}}}", spec_json));
      fleet.get_state().get_requests().put_request(requester, request_spec_from_json(JsonField(spec)), caller,
                                                   fleet.get_time());
      return format_allocations(requester);
    });
  }

  // Returns the amount of `resource` allocated on each host, as in "a0:2 b0:1".
  std::string format_allocations(const std::string& requester, Resource resource = Resource::kGpus) {
    std::vector<std::string> parts;
    for (const Allocation& allocation : fleet.get_state().get_requests().get_view(requester).allocations) {
      if (allocation.resources[resource] > 0)
        parts.push_back(fmt::format("{}:{}", allocation.host->host_id, allocation.resources[resource]));
    }
    return fmt::to_string(fmt::join(parts, " "));
  }

  // Stops the heartbeats of `host_id`, and advances time until the host is dead.
  void kill_host(const std::string& host_id) {
    fleet.heartbeating_hosts.erase(host_id);
    fleet.advance_time(5s);
  }

  // Restarts the registry. Hosts that were sending heartbeats continue to send them.
  void restart_registry() {
    fleet.run_tick();
    const auto host_ids = fleet.heartbeating_hosts;
    fleet.restart_registry();
    fleet.heartbeating_hosts = host_ids;
  }

  // Returns the result of `operation`, or the message of the error that it throws.
  static std::string get_result_or_error(const std::function<std::string()>& operation) {
    try {
      return operation();
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  }

  VirtualFleet fleet;
};

inline const SliceShape kGpuHost{"h100-4", std::nullopt, 1, 4, true};

}  // namespace slicewatch
