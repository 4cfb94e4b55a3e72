#pragma once

// The state directory records which store the registry last used. With the same tokens and key on another store, a
// registry would grant the same slices again, and clients could not distinguish it from the original registry.
// `cluster_id` is etcd's cluster id, or empty for SQLite.

#include "registry/server/settings.h"
#include "registry/state/write_batch.h"

namespace slicewatch {

inline Path get_database_path(const RegistrySettings& settings) { return settings.state_dir / "registry.db"; }
// Returns the database path, or a text like "/slicewatch/ in etcd".
std::string describe_store(const RegistrySettings& settings);
// Returns a text like "4 hosts, 1 reservation and 2 named tokens".
std::string describe_records(const WriteBatch& records);
// Returns false if `records` contains only the records that a new registry creates on startup.
bool has_fleet_data(const WriteBatch& records);
// Returns true if `settings` name the store that was last used. If that store is empty, its data has been lost.
bool is_last_used_store(const RegistrySettings& settings);

// Throws FatalStoreError if `settings` name a different store than the last used, unless the last used store is a
// database without fleet data, or a backup has been restored to the new store with this state directory.
void check_same_store(const RegistrySettings& settings);
// Like `check_same_store`, but detects a different etcd cluster with the same key prefix.
void check_same_cluster(const RegistrySettings& settings, const std::string& cluster_id);

void record_store_in_use(const RegistrySettings& settings, const std::string& cluster_id);
// Does nothing if no registry has used the state directory.
void record_restore_target(const RegistrySettings& settings, const std::string& cluster_id);

}  // namespace slicewatch
