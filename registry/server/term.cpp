#include "registry/server/term.h"

#include "registry/server/store_identity.h"
#include "registry/store/checked_store.h"
#include "registry/store/etcd_store.h"
#include "registry/store/records.h"
#include "registry/store/secret_files.h"
#include "registry/store/sqlite_store.h"

namespace slicewatch {

LeaderState load_leader_state(const RegistrySettings& settings, const SharedLeadership& leadership,
                              const EtcdClient* etcd, Watermark& watermark) {
  const std::string store_name = describe_store(settings);
  const bool expects_records = is_last_used_store(settings);
  if (etcd == nullptr && expects_records && !std::filesystem::exists(get_database_path(settings)))
    throw DamagedStoreError(fmt::format("the database {} is missing", store_name));
  const std::string cluster_id = etcd == nullptr ? "" : etcd->get_cluster_id();
  check_same_cluster(settings, cluster_id);

  auto store = etcd == nullptr ? open_sqlite_store(get_database_path(settings), leadership)
                               : open_etcd_store(etcd->clone(), leadership);
  LeaderState leader_state{leadership,
                           std::make_unique<CheckedStore>(std::move(store), store_name, settings.state_dir, watermark)};
  const WallOffset clock = leader_state.clock.get_offset();
  WriteBatch records = load_records(*leader_state.store, clock, get_monotonic_time());
  // A registry that last ran with format 1 has no watermark.
  if (expects_records && watermark.get_commit().sequence == 0 && records.empty())
    throw DamagedStoreError(fmt::format("{} has lost all its records", store_name));
  WriteBatch new_records;
  // The watermark's fence can be higher after a switch to another store.
  if (const std::int64_t fence = watermark.get_commit().fence; fence > get_counter(records, kFenceCounter))
    new_records.counters[kFenceCounter] = fence;
  if (etcd != nullptr) {
    write_secret_files(settings.state_dir, records.secrets);
    new_records.secrets = read_or_create_secret_files(settings.state_dir);
    std::erase_if(new_records.secrets, [&](const auto& secret) { return records.secrets.contains(secret.first); });
  }
  leader_state.store->commit(encode_changes(new_records, clock));
  record_store_in_use(settings, cluster_id);
  records.merge_newer_batch(std::move(new_records));
  leader_state.credentials = {.tokens = std::move(records.tokens),
                              .secrets = std::move(records.secrets),
                              .secret_digests = std::move(records.secret_digests),
                              .revocations = std::move(records.revocations)};
  leader_state.state =
      std::make_unique<RegistryState>(settings.fleet_config, std::move(records), clock, get_monotonic_time());
  return leader_state;
}

}  // namespace slicewatch
