#include "registry/server/store_identity.h"

#include "config/program.h"
#include "registry/store/checksums.h"
#include "registry/store/records.h"
#include "registry/store/sqlite_store.h"

namespace slicewatch {
namespace {

constexpr std::string_view kSqliteStoreName = "sqlite";

// Both files have the store's name on the first line and, for etcd, the cluster id on the second.
Path get_store_file(const RegistrySettings& settings) { return settings.state_dir / "store"; }
Path get_restore_file(const RegistrySettings& settings) { return settings.state_dir / "restored-to"; }

std::string get_store_name(const RegistrySettings& settings) {
  return settings.etcd.is_enabled() ? "etcd " + settings.etcd.prefix : std::string(kSqliteStoreName);
}

std::string format_identity(const RegistrySettings& settings, const std::string& cluster_id) {
  return std::string(trim(get_store_name(settings) + '\n' + cluster_id));
}

std::string read_store_name(const Path& file) { return std::string(split(read_trimmed_file(file), '\n').front()); }

[[noreturn]] void throw_store_mismatch(const RegistrySettings& settings, std::string_view last_store) {
  throw FatalStoreError(fmt::format(
      "this registry's fleet is in {}, but the settings name {}. Correct the settings; or stop every registry and "
      "move the fleet with `slicewatch-registry backup` and `restore`; or, if the fleet was moved from "
      "another machine, delete {}. For a new fleet, empty the state directory",
      last_store, describe_store(settings), get_store_file(settings).string()));
}

}  // namespace

std::string describe_store(const RegistrySettings& settings) {
  return settings.etcd.is_enabled() ? settings.etcd.prefix + " in etcd" : get_database_path(settings).string();
}

std::string describe_records(const WriteBatch& records) {
  return fmt::format("{}, {} and {}", format_count(records.hosts.size(), "host"),
                     format_count(records.reservations.size(), "reservation"),
                     format_count(records.tokens.size(), "named token"));
}

bool has_fleet_data(const WriteBatch& records) {
  return !records.hosts.empty() || !records.tokens.empty() || !records.reservations.empty() ||
         !records.requests.empty() || !records.host_cordons.empty() || !records.slice_cordons.empty() ||
         records.counters.contains(kFenceCounter);
}

void check_same_store(const RegistrySettings& settings) {
  const std::string last_store = read_store_name(get_store_file(settings));
  if (last_store.empty() || last_store == get_store_name(settings) ||
      read_store_name(get_restore_file(settings)) == get_store_name(settings))
    return;
  if (last_store != kSqliteStoreName) throw_store_mismatch(settings, escape_unprintable(last_store));
  // The package starts the registry on SQLite before etcd can be configured, which leaves an unused database.
  const Path database = get_database_path(settings);
  if (!std::filesystem::exists(database)) return;
  WriteBatch records;
  open_sqlite_store(database)->load(RecordChecksums().make_verifier(make_record_reader(records)));
  if (has_fleet_data(records)) throw_store_mismatch(settings, database.string());
}

void check_same_cluster(const RegistrySettings& settings, const std::string& cluster_id) {
  const std::string identity = format_identity(settings, cluster_id);
  if (is_last_used_store(settings) && read_trimmed_file(get_store_file(settings)) != identity &&
      read_trimmed_file(get_restore_file(settings)) != identity)
    throw_store_mismatch(settings, "another etcd cluster");
}

bool is_last_used_store(const RegistrySettings& settings) {
  return read_store_name(get_store_file(settings)) == get_store_name(settings);
}

void record_store_in_use(const RegistrySettings& settings, const std::string& cluster_id) {
  const std::string identity = format_identity(settings, cluster_id);
  if (read_trimmed_file(get_store_file(settings)) != identity)
    write_private_file(get_store_file(settings), identity + '\n');
  if (read_trimmed_file(get_restore_file(settings)) == identity) std::filesystem::remove(get_restore_file(settings));
}

void record_restore_target(const RegistrySettings& settings, const std::string& cluster_id) {
  const std::string identity = format_identity(settings, cluster_id);
  if (const std::string last_store = read_trimmed_file(get_store_file(settings));
      last_store.empty() || last_store == identity)
    return;
  switch_to_file_owner(settings.state_dir);
  write_private_file(get_restore_file(settings), identity + '\n');
}

}  // namespace slicewatch
