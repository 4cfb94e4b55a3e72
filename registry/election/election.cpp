#include "registry/election/election.h"

#include <condition_variable>
#include <ranges>

#include "os/clock.h"
#include "os/log.h"
#include "protocol/json_builder.h"
#include "registry/store/etcd_store.h"

namespace slicewatch {
namespace {

struct EtcdRequestExecutor {
  EtcdResponse operator()(etcd_request::ReadControl /*request*/) const {
    return {read_control_snapshot(etcd, timeout)};
  }

  EtcdResponse operator()(etcd_request::GrantLease /*request*/) const {
    const std::string body = dump_json({{"TTL", etcd.get_settings().lease_ttl.count()}});
    return {.lease_id = get_etcd_integer(etcd.call_route("lease/grant", body, timeout), "ID")};
  }

  EtcdResponse operator()(etcd_request::RenewLease request) const {
    const bool is_renewed = get_etcd_integer(call_with_lease("lease/keepalive", request.lease_id), "TTL") > 0;
    return {.lease_id = is_renewed ? request.lease_id : 0};
  }

  EtcdResponse operator()(etcd_request::RevokeLease request) const {
    call_with_lease("lease/revoke", request.lease_id);
    return {};
  }

  EtcdResponse operator()(const etcd_request::Transaction& request) const {
    const auto encode_condition = [&](const auto& entry) {
      return etcd.encode_revision_condition(entry.first, entry.second);
    };
    const auto encode_write = [&](const etcd_request::Transaction::Write& write) {
      return write.value ? etcd.encode_put(write.key, *write.value, write.lease_id) : etcd.encode_delete(write.key);
    };
    etcd.run_transaction({std::from_range, request.required_revisions | std::views::transform(encode_condition)},
                         {std::from_range, request.writes | std::views::transform(encode_write)}, timeout);
    return {};
  }

  Json call_with_lease(std::string_view route, std::int64_t lease_id) const {
    return etcd.call_route(route, dump_json({{"ID", std::to_string(lease_id)}}), timeout);
  }

  EtcdClient& etcd;
  Millis timeout = Millis(etcd.get_settings().lease_ttl) / 4;
};

}  // namespace

void run_election_round(Candidate& candidate, Candidate::NextRequest request, EtcdClient& etcd) {
  while (request) {
    // A separate statement, so that the clock is read after the response has arrived.
    EtcdResponse response = std::visit(EtcdRequestExecutor{etcd}, *request);
    request = candidate.handle_response(std::move(response), get_monotonic_time());
  }
}

Election::Election(EtcdClient etcd, const ElectionMember& member, CampaignMode mode, Callbacks callbacks)
    : etcd_(std::move(etcd)),
      candidate_(member, etcd_.get_settings().lease_ttl, mode),
      callbacks_(std::move(callbacks)),
      thread_([this](const std::stop_token& stop) { run_rounds(stop); }) {}

void Election::run_rounds(const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any stop_condition;
  std::unique_lock lock(mutex);
  while (!stop.stop_requested()) {
    const auto next_round_time = std::chrono::steady_clock::now() + Millis(etcd_.get_settings().lease_ttl) / 8;
    if (callbacks_.is_healthy()) callbacks_.on_update(run_round());
    stop_condition.wait_until(lock, stop, next_round_time, [] { return false; });
  }
  try {
    run_election_round(candidate_, candidate_.start_resignation(get_monotonic_time()), etcd_);
  } catch (const StoreError& error) {
    log_warning("cannot revoke the etcd lease, so it will expire instead: {}", error.what());
  }
}

ElectionUpdate Election::run_round() {
  try {
    run_election_round(candidate_, candidate_.start_round(callbacks_.get_contacts(), get_monotonic_time()), etcd_);
    return candidate_.get_view();
  } catch (const FatalStoreError& error) {
    return std::unexpected(ElectionError{error.what(), true});
  } catch (const StoreError& error) {
    return std::unexpected(ElectionError{error.what()});
  }
}

}  // namespace slicewatch
