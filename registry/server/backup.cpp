#include <fstream>

#include "os/log.h"
#include "registry/server/store_commands.h"
#include "registry/server/store_identity.h"
#include "registry/store/backup_file.h"
#include "registry/store/checksums.h"
#include "registry/store/etcd_store.h"
#include "registry/store/records.h"
#include "registry/store/secret_files.h"
#include "registry/store/sqlite_store.h"

namespace slicewatch {
namespace {

bool can_overwrite(const Path& file) {
  if (!std::filesystem::exists(file)) return true;
  if (!std::filesystem::is_regular_file(file)) return false;
  std::string header(kBackupHeader.size(), '\0');
  std::ifstream(file).read(header.data(), std::ssize(header));
  return header == kBackupHeader || std::filesystem::is_empty(file);
}

WriteBatch read_store(const RegistrySettings& settings) {
  WriteBatch records;
  RecordChecksums checksums;
  const Store::Visitor reader = checksums.make_verifier(make_record_reader(records));
  if (settings.etcd.is_enabled()) {
    EtcdClient etcd(settings.etcd);
    read_etcd_records(etcd, {""}, reader);
  } else if (std::filesystem::exists(get_database_path(settings))) {
    open_sqlite_store(get_database_path(settings))->load(reader);
    records.secrets = read_secret_files(settings.state_dir);
  }
  checksums.verify_sum(describe_store(settings));
  return records;
}

}  // namespace

void write_backup(const RegistrySettings& settings, const Path& file) {
  const WriteBatch records = read_store(settings);
  if (records.empty()) throw InputError("there is nothing to back up in {}", describe_store(settings));
  const std::string text = encode_backup(encode_changes(records, {}));
  if (file == "-") {
    fmt::print("{}", text);
  } else if (!can_overwrite(file)) {
    throw InputError("{} exists and is not a backup, so it is not overwritten; to write to a pipe, pass -",
                     file.string());
  } else {
    write_private_file(file, text);
  }
  log_info("backed up {} from {}. The backup contains the tokens and the TLS key", describe_records(records),
           describe_store(settings));
}

}  // namespace slicewatch
