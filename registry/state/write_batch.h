#pragma once

#include "model/event.h"
#include "model/token.h"
#include "registry/fleet/host.h"
#include "registry/scheduler/scheduler_records.h"

namespace slicewatch {

inline constexpr const char* kFenceCounter = "fence";
inline constexpr std::string_view kRevokedPrefix = "revoked/";

using Digests = std::map<std::string, std::optional<Digest>>;

// The writes that make the store match memory, or all records loaded from the store. An empty value is a deletion.
// NOLINTNEXTLINE(misc-multiple-inheritance): the bases are plain data, so that each lower layer sees only its records.
struct WriteBatch : FleetRecords, SchedulerRecords {
  std::map<std::string, std::optional<Token>> tokens;
  Cordons host_cordons;
  Cordons slice_cordons;
  std::map<std::string, EventBatch> events;
  CounterRecords counters;
  std::map<std::string, std::optional<std::string>> secrets;  // only in etcd and backups
  Digests secret_digests;  // of the current secrets, by name; used to detect a replaced secret
  Digests revocations;     // keyed by the digest in hexadecimal

  void add_revocation(const Digest& digest) { revocations[to_hex(digest)] = digest; }

  // For each record kind, calls `visit` with the kind's key prefix and the corresponding map of each of `batches`.
  static void for_each_kind(const auto& visit, auto&... batches) {
    visit("host/", batches.hosts...);
    visit("slice/", batches.slices...);
    visit("token/", batches.tokens...);
    visit("reservation/", batches.reservations...);
    visit("request/", batches.requests...);
    visit("host-cordon/", batches.host_cordons...);
    visit("slice-cordon/", batches.slice_cordons...);
    visit("host-shape/", batches.host_shapes...);
    visit("events/", batches.events...);
    visit("counter/", batches.counters...);
    visit("secret/", batches.secrets...);
    visit("secret-digest/", batches.secret_digests...);
    visit(kRevokedPrefix, batches.revocations...);
  }

  bool empty() const {
    std::size_t record_count = 0;
    for_each_kind([&](std::string_view /*prefix*/, const auto& records) { record_count += records.size(); }, *this);
    return record_count == 0;
  }

  // Records in `newer_batch` replace records with the same key.
  void merge_newer_batch(WriteBatch newer_batch) {
    const auto merge_records = [](std::string_view /*prefix*/, auto& older, auto& newer) {
      // `merge` leaves in `newer` the entries whose keys exist in `older`.
      older.merge(newer);
      for (auto& [key, value] : newer) older[key] = std::move(value);
    };
    for_each_kind(merge_records, *this, newer_batch);
  }
};

// Returns 0 if `batch` has no counter `name`.
inline std::int64_t get_counter(const WriteBatch& batch, const std::string& name) {
  const auto entry = batch.counters.find(name);
  return entry == batch.counters.end() ? 0 : entry->second.value_or(0);
}

}  // namespace slicewatch
