// The commands `restore` and `reset`.

#include <future>
#include <ranges>
#include <set>

#include "config/program.h"
#include "os/clock.h"
#include "os/log.h"
#include "os/network.h"
#include "os/state_dir.h"
#include "registry/election/election.h"
#include "registry/server/store_commands.h"
#include "registry/server/store_identity.h"
#include "registry/store/backup_file.h"
#include "registry/store/etcd_store.h"
#include "registry/store/records.h"
#include "registry/store/revocations.h"
#include "registry/store/sqlite_store.h"
#include "registry/store/watermark.h"

namespace slicewatch {
namespace {

constexpr std::size_t kMaxBackupBytes = std::size_t{8} << 30U;
// Exceeds the number of commits by which another machine's watermark can be ahead of the local watermark.
constexpr std::int64_t kSequenceMargin = 1'000'000'000;

// The contents of a store that may be damaged.
struct StoreContents {
  // A Store::Visitor that logs a damaged record instead of throwing.
  void operator()(std::string_view key, std::string_view value) {
    try {
      if (key == kCommitKey) {
        last_commit = CommitRecord::decode(value);
        return;
      }
      keys.emplace(key);
      // A separate batch, because a record that fails to decode leaves an empty entry.
      WriteBatch record;
      make_record_reader(record)(key, strip_checksum(key, value));
      intact_records.merge_newer_batch(std::move(record));
    } catch (const InputError& error) {
      log_warning("the record {} in the store is damaged: {}", quote_text(key), error.what());
    }
  }

  std::set<std::string> keys;  // including the keys of damaged records
  WriteBatch intact_records;
  CommitRecord last_commit;
};

void log_dropped_records(const WriteBatch& before, const WriteBatch& after) {
  for (const auto& [id, reservation] : before.reservations) {
    const auto successor = after.reservations.find(id);
    if (successor != after.reservations.end() && successor->second->fence == reservation->fence) continue;
    const std::vector names(std::from_range, reservation->slices | std::views::transform(&HeldSlice::name));
    log_warning("dropped the reservation {} of {}, {}", id, reservation->owner,
                names.empty() ? "which was queued" : "whose job may still run on " + format_truncated_list(names));
  }
  for (const auto& [kind, cordons] :
       {std::pair{"host", &WriteBatch::host_cordons}, std::pair{"slice", &WriteBatch::slice_cordons}}) {
    for (const auto& [id, cordon] : before.*cordons) {
      if (!(after.*cordons).contains(id))
        log_warning("dropped the cordon of the {} {}, set by {}: {}", kind, cordon->name, cordon->created_by,
                    cordon->reason);
    }
  }
  for (const auto& [name, token] : before.tokens) {
    if (!after.tokens.contains(name)) log_warning("dropped the token {}", name);
  }
}

Secrets read_current_secrets(const RegistrySettings& settings, const WriteBatch& old_records) {
  try {
    return settings.etcd.is_enabled() ? old_records.secrets : read_secret_files(settings.state_dir);
  } catch (const InputError& error) {
    log_warning("{}", error.what());
    return {};
  }
}

void preserve_revocations(const RegistrySettings& settings, const WriteBatch& old_records, WriteBatch& records) {
  const Secrets current_secrets = read_current_secrets(settings, old_records);
  // A secret that had been replaced and then reinstated was valid when `records` were written.
  for (const auto& [name, content] : records.secrets) {
    if (content) records.revocations.erase(to_hex(hash_secret(name, *content)));
  }
  records.revocations.insert_range(old_records.revocations);
  records.revocations.merge(read_revocation_file(settings.state_dir));
  records.revocations.merge(revoke_replaced_secrets(old_records.secret_digests, current_secrets).revocations);
  // The next leader stores the digests of the secrets that it loads.
  records.secret_digests.clear();
  for (const std::string& name : apply_revocations(records, current_secrets))
    log_warning("{} is omitted because it has been revoked or replaced", name);
}

bool store_exists(const RegistrySettings& settings) {
  if (!settings.etcd.is_enabled()) return std::filesystem::exists(get_database_path(settings));
  EtcdClient etcd(settings.etcd);
  return !read_control_snapshot(etcd, std::chrono::seconds(10)).entries.empty();
}

// Obtains exclusive write access to the store, and rewrites it from `backup`, or else from its intact records.
class StoreRecovery {
 public:
  StoreRecovery(const RegistrySettings& settings, std::optional<WriteBatch> backup, bool can_replace)
      : settings_(settings), backup_(std::move(backup)), can_replace_(can_replace) {}

  // Returns a description of the store's new records.
  std::string recover_store() { return settings_.etcd.is_enabled() ? recover_etcd() : recover_sqlite(); }

 private:
  void check_can_replace(const WriteBatch& records) const {
    if (!can_replace_ && has_fleet_data(records)) {
      throw InputError("{} already holds a fleet, with {}. Pass --replace to overwrite it with the backup",
                       describe_store(settings_), describe_records(records));
    }
  }

  // Replaces all records in one commit. Preserves revocations, and sets the fence counter above every fence issued.
  std::string rewrite_store(Store& store) {
    store.load(std::ref(contents_));
    const WriteBatch& old_records = contents_.intact_records;
    check_can_replace(old_records);
    WriteBatch records = std::move(backup_).value_or(old_records);
    preserve_revocations(settings_, old_records, records);
    if (!settings_.etcd.is_enabled()) write_secret_files(settings_.state_dir, std::exchange(records.secrets, {}));

    // The wall time exceeds any value that a lost store has issued, at up to 1,000 grants and 10^6 commits a second.
    const std::int64_t now_ms = get_wall_time().time_since_epoch().count();
    const CommitRecord watermark = Watermark(settings_.state_dir).get_commit();
    records.counters[kFenceCounter] =
        std::max({get_counter(records, kFenceCounter), get_counter(old_records, kFenceCounter),
                  contents_.last_commit.fence, watermark.fence, now_ms});
    records.counters[kRestoresCounter] = get_counter(old_records, kRestoresCounter) + 1;
    RecordChecksums checksums(
        std::max(std::max(watermark.sequence, contents_.last_commit.sequence) + kSequenceMargin, now_ms * 1000));

    std::vector<Store::Write> writes = encode_changes(records, {});
    // The old keys that are not overwritten are deleted.
    for (const Store::Write& write : writes) contents_.keys.erase(write.key);
    for (const std::string& key : contents_.keys) writes.push_back({key, std::nullopt});
    store.commit(checksums.add_checksums(writes));
    log_dropped_records(old_records, records);
    return describe_records(records);
  }

  std::unique_ptr<Store> open_or_salvage_database() {
    const Path file = get_database_path(settings_);
    try {
      return open_sqlite_store_exclusive(file);
    } catch (const DamagedStoreError&) {
      if (!can_replace_) throw;
      const Path new_path = rename_damaged_database(file, get_wall_time());
      log_warning("{} cannot be opened, and has been renamed to {}", file.string(), new_path.string());
      salvage_sqlite_records(new_path, std::ref(contents_));
      return open_sqlite_store_exclusive(file);
    }
  }

  std::string recover_sqlite() {
    make_private_directory(settings_.state_dir);
    switch_to_file_owner(settings_.state_dir);
    std::string description = rewrite_store(*open_or_salvage_database());
    record_restore_target(settings_, "");
    // A running registry serves the old state until it detects the restore.
    if (read_published_url(settings_.state_dir)) std::this_thread::sleep_for(2 * kRestorePollInterval);
    return description;
  }

  std::string recover_etcd() {
    EtcdClient etcd(settings_.etcd);
    if (!can_replace_) {
      // Checked early, so that a rejected restore does not preempt the leader.
      StoreContents contents;
      read_etcd_records(etcd, {""}, std::ref(contents));
      check_can_replace(contents.intact_records);
    }
    std::promise<ElectionUpdate> result_promise;
    auto result_future = result_promise.get_future();
    auto on_update = [&result_promise, has_result = false](const ElectionUpdate& update) mutable {
      if ((!update || update->leadership) && !std::exchange(has_result, true)) result_promise.set_value(update);
    };
    const Election election(etcd.clone(), {read_hostname()}, CampaignMode::kPreempt, {on_update});
    const ElectionUpdate result = result_future.get();
    if (!result) throw StoreError(result.error().message);
    std::string description = rewrite_store(*open_etcd_store(etcd.clone(), result->leadership));
    record_restore_target(settings_, etcd.get_cluster_id());
    // The preempted leader may serve the old state until this leadership's serving start.
    std::this_thread::sleep_for(result->leadership->get_serving_start() - get_monotonic_time());
    return description;
  }

  const RegistrySettings& settings_;
  std::optional<WriteBatch> backup_;
  bool can_replace_;
  StoreContents contents_;
};

}  // namespace

void restore_backup(const RegistrySettings& settings, const Path& file, bool can_replace) {
  WriteBatch backup;
  const std::string text = file == "-" ? read_standard_input(kMaxBackupBytes) : read_input_file(file, kMaxBackupBytes);
  with_error_context(file == "-" ? "standard input" : file.string(),
                     [&] { decode_backup(text, make_record_reader(backup)); });
  log_info("restored {} to {}", StoreRecovery(settings, std::move(backup), can_replace).recover_store(),
           describe_store(settings));
}

void reset_store(const RegistrySettings& settings) {
  // With a mistyped path or prefix, a reset would create a second fleet.
  if (!is_last_used_store(settings) && !store_exists(settings))
    throw InputError("there is nothing to reset in {}: pass the same settings as the service",
                     describe_store(settings));
  log_info(
      "{} now holds {}. Lost reservations, cordons and tokens are not recovered: check that no job runs on a slice "
      "without a reservation",
      describe_store(settings), StoreRecovery(settings, std::nullopt, true).recover_store());
}

}  // namespace slicewatch
