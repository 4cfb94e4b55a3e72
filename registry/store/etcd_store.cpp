#include "registry/store/etcd_store.h"

#include <algorithm>
#include <cstring>
#include <expected>
#include <future>
#include <set>

#include "os/clock.h"
#include "os/log.h"
#include "protocol/json_builder.h"
#include "transport/base64.h"

namespace slicewatch {
namespace {

// By default, etcd accepts 128 operations and 1.5 MiB per transaction. An encoded transaction must also fit into one
// journal entry.
constexpr std::size_t kMaxTransactionOperations = 127;
constexpr std::size_t kMaxTransactionBytes = std::size_t{1} << 20U;
constexpr std::size_t kPartBytes = std::size_t{512} << 10U;
constexpr int kRecordsPerPage = 4000;
constexpr int kJournalEntriesPerPage = 32;
constexpr Millis kWriteTimeout{2000};
constexpr Millis kPageTimeout{10'000};
constexpr std::chrono::minutes kCheckpointInterval{5};
constexpr std::size_t kBytesPerCheckpoint = std::size_t{64} << 20U;
constexpr Millis kCompactionTimeout{2000};

// Prefetches the next page while it visits the current page.
void scan_range(EtcdClient& etcd, EtcdClient::Range range, const std::function<void(EtcdClient::Entry&)>& visit) {
  for (EtcdClient::Page page = etcd.read_range(range, kPageTimeout); !page.entries.empty();) {
    range.start_key = page.entries.back().key + '\0';
    std::future<EtcdClient::Page> next_page;
    if (page.has_more) next_page = std::async(std::launch::async, [&] { return etcd.read_range(range, kPageTimeout); });
    for (EtcdClient::Entry& entry : page.entries) visit(entry);
    page = next_page.valid() ? next_page.get() : EtcdClient::Page();
  }
}

// Returns the etcd keys of the records that have several parts.
std::set<std::string> read_records(EtcdClient& etcd, const std::string& key_prefix, std::int64_t revision,
                                   const Store::Visitor& visit) {
  std::set<std::string> multipart_keys;
  std::optional<EtcdClient::Entry> record;
  const Store::Visitor visit_record = wrap_record_errors(etcd.get_settings().prefix + " in etcd", visit);
  const auto flush_record = [&] {
    if (record) visit_record(std::string_view(record->key).substr(std::strlen(etcd_key::kDataPrefix)), record->value);
  };
  scan_range(etcd, {.key_prefix = etcd_key::kDataPrefix + key_prefix, .revision = revision, .limit = kRecordsPerPage},
             [&](EtcdClient::Entry& entry) {
               if (record && entry.key.starts_with(record->key + '\0')) {
                 record->value += entry.value;
                 multipart_keys.insert(record->key);
                 return;
               }
               flush_record();
               record = std::move(entry);
             });
  flush_record();
  if (key_prefix.empty())
    scan_range(etcd, {.key_prefix = etcd_key::kCommit, .revision = revision},
               [&](const EtcdClient::Entry& entry) { visit_record(kCommitKey, entry.value); });
  return multipart_keys;
}

// Joins `operations`, in order, into as few comma-separated lists as the transaction limits allow.
std::vector<std::string> pack_transactions(const std::vector<std::string>& operations) {
  std::vector<std::string> transactions;
  std::size_t operation_count = 0;
  for (const std::string& operation : operations) {
    if (transactions.empty() || operation_count == kMaxTransactionOperations ||
        transactions.back().size() + operation.size() > kMaxTransactionBytes) {
      transactions.push_back(operation);
      operation_count = 1;
    } else {
      transactions.back().append(",").append(operation);
      ++operation_count;
    }
  }
  return transactions;
}

// Zero-padded, because etcd compares values as strings.
std::string format_sequence(std::int64_t sequence) { return fmt::format("{:019}", sequence); }

bool is_credential_key(std::string_view key) {
  return std::ranges::any_of(kCredentialPrefixes, [&](std::string_view prefix) { return key.starts_with(prefix); });
}

bool has_keys_in_range(EtcdClient& etcd, const std::string& start_key, const std::string& end_key) {
  const Json range{{"key", to_base64(start_key)}, {"range_end", to_base64(end_key)}, {"count_only", true}};
  return get_etcd_integer(etcd.call_route("kv/range", dump_json(range), kCompactionTimeout), "count") > 0;
}

std::expected<void, std::string> compact_revisions(EtcdClient& etcd, std::int64_t revision) {
  try {
    // Compaction would also discard the old revisions of other applications' keys.
    const std::string nul(1, '\0');
    const std::string& prefix = etcd.get_settings().prefix;
    if (has_keys_in_range(etcd, nul, prefix) || has_keys_in_range(etcd, get_prefix_end(prefix), nul))
      return std::unexpected("etcd has keys outside " + prefix);
    etcd.call_route("kv/compaction", dump_json({{"revision", revision}}), kCompactionTimeout);
  } catch (const StoreError& error) {
    if (!std::string_view(error.what()).contains("has been compacted")) return std::unexpected(error.what());
  }
  return {};
}

// etcd keeps every old revision until it is compacted, and rejects writes once the revisions fill its quota.
class EtcdCompactor {
 public:
  // Call it after each transaction. Each checkpoint compacts up to the previous checkpoint, so that a backup in
  // progress can finish reading.
  void record_write(EtcdClient& etcd, std::int64_t revision, std::size_t byte_count, Time now) {
    if (checkpoint_revision_ == 0) checkpoint_revision_ = revision;
    bytes_since_checkpoint_ += byte_count;
    if (bytes_since_checkpoint_ < kBytesPerCheckpoint && now - checkpoint_time_ < kCheckpointInterval) return;
    bytes_since_checkpoint_ = 0;
    checkpoint_time_ = now;
    const auto result = compact_revisions(etcd, std::exchange(checkpoint_revision_, revision));
    if (!result && result.error() != last_error_)
      log_warning("not compacting etcd, so start etcd with --auto-compaction-retention: {}", result.error());
    last_error_ = result.error_or("");
  }

 private:
  std::int64_t checkpoint_revision_ = 0;
  Time checkpoint_time_ = get_monotonic_time();
  std::size_t bytes_since_checkpoint_ = 0;
  std::string last_error_;
};

class EtcdStore final : public Store {
 public:
  EtcdStore(EtcdClient etcd, SharedLeadership leadership)
      : etcd_(std::move(etcd)), leadership_(std::move(leadership)) {}

  void load(const Visitor& visit) override {
    recover_journal();
    multipart_keys_ = read_records(etcd_, "", read_control_snapshot(etcd_, kPageTimeout).revision, visit);
  }

  void commit(const std::vector<Write>& writes) override {
    if (writes.empty()) return;
    if (is_journal_in_use_) recover_journal();
    const std::vector<std::string> transactions = pack_transactions(encode_operations(writes));
    if (transactions.size() > 1) write_journal(transactions);
    for (const std::string& transaction : transactions) run_fenced_transaction(transaction);
    if (is_journal_in_use_) clear_journal();
    for (const auto& [key, value] : writes) {
      if (!multipart_keys_.empty() && (!value || value->size() <= kPartBytes))
        multipart_keys_.erase(etcd_key::kDataPrefix + key);
    }
  }

 private:
  std::vector<std::string> encode_operations(const std::vector<Write>& writes) {
    std::vector<std::string> operations;
    for (const auto& [record_key, value] : writes) {
      const std::string key = record_key == kCommitKey ? etcd_key::kCommit : etcd_key::kDataPrefix + record_key;
      const auto get_part_key = [&](std::size_t part) {
        return part == 0 ? key : fmt::format("{}{}{:06}", key, '\0', part);
      };
      const std::string_view text = value ? std::string_view(*value) : "";
      const std::size_t part_count = value ? std::max<std::size_t>(1, (text.size() + kPartBytes - 1) / kPartBytes) : 0;
      for (std::size_t part = 0; part < part_count; ++part)
        operations.push_back(etcd_.encode_put(get_part_key(part), text.substr(part * kPartBytes, kPartBytes)));
      if (!value || multipart_keys_.contains(key))
        operations.push_back(etcd_.encode_delete(get_part_key(part_count), key + '\1'));
      if (part_count > 1) multipart_keys_.insert(key);
    }
    if (std::ranges::any_of(writes, is_credential_key, &Write::key))
      operations.push_back(etcd_.encode_put(etcd_key::kCredentials, ""));
    return operations;
  }

  void write_journal(const std::vector<std::string>& transactions) {
    is_journal_in_use_ = true;
    std::vector<std::string> puts;
    puts.reserve(transactions.size() + 1);
    for (const std::string& transaction : transactions)
      puts.push_back(etcd_.encode_put(fmt::format("{}{:08}", etcd_key::kJournalPrefix, puts.size()), transaction));
    puts.push_back(etcd_.encode_put(etcd_key::kJournalSealed, ""));
    for (const std::string& transaction : pack_transactions(puts)) run_fenced_transaction(transaction);
  }

  // Applies the journal of a failed commit or of a previous leader if it is sealed, and otherwise discards it.
  void recover_journal() {
    if (read_control_snapshot(etcd_, kPageTimeout)[etcd_key::kJournalSealed].revision != 0) {
      // The prefetch runs on another thread, so it needs a separate client.
      EtcdClient reader = etcd_.clone();
      scan_range(reader, {.key_prefix = etcd_key::kJournalPrefix, .limit = kJournalEntriesPerPage},
                 [&](const EtcdClient::Entry& entry) { run_fenced_transaction(entry.value); });
    }
    clear_journal();
  }

  void clear_journal() {
    run_fenced_transaction(etcd_.encode_delete(etcd_key::kJournalSealed) + ',' +
                           etcd_.encode_delete(etcd_key::kJournalPrefix, get_prefix_end(etcd_key::kJournalPrefix)));
    is_journal_in_use_ = false;
  }

  // etcd applies `operations` only if this registry is the leader, no later transaction has been applied (a request
  // that timed out may still arrive), and etcd has not been rolled back past the last confirmed transaction (the next
  // commit record would conceal that).
  void run_fenced_transaction(const std::string& operations) {
    ++sequence_;
    std::vector conditions{etcd_.encode_revision_condition(etcd_key::kLeader, leadership_->get_term()),
                           etcd_.encode_value_condition(etcd_key::kSequence, "LESS", format_sequence(sequence_ + 1))};
    if (confirmed_sequence_ > 0)
      conditions.push_back(
          etcd_.encode_value_condition(etcd_key::kSequence, "GREATER", format_sequence(confirmed_sequence_ - 1)));
    const std::string sequence_put = etcd_.encode_put(etcd_key::kSequence, format_sequence(sequence_));
    const std::int64_t revision =
        leadership_->has_ended() ? 0 : etcd_.run_transaction(conditions, {operations, sequence_put}, kWriteTimeout);
    if (revision == 0) {
      leadership_->end();
      throw StoreError("this registry is no longer the leader");
    }
    confirmed_sequence_ = sequence_;
    compactor_.record_write(etcd_, revision, operations.size(), get_monotonic_time());
  }

  EtcdClient etcd_;
  SharedLeadership leadership_;
  std::int64_t sequence_ = 0;
  std::int64_t confirmed_sequence_ = 0;
  std::set<std::string> multipart_keys_;  // the keys that may have several parts in etcd
  bool is_journal_in_use_ = false;
  EtcdCompactor compactor_;
};

}  // namespace

std::unique_ptr<Store> open_etcd_store(EtcdClient etcd, SharedLeadership leadership) {
  return std::make_unique<EtcdStore>(std::move(etcd), std::move(leadership));
}

ControlSnapshot read_control_snapshot(EtcdClient& etcd, Millis timeout) {
  const EtcdClient::Page page = etcd.read_range({etcd_key::kControlPrefix}, timeout);
  ControlSnapshot control{.revision = page.revision};
  for (const EtcdClient::Entry& entry : page.entries) control.entries[entry.key] = entry;
  if (const auto& format = control[etcd_key::kFormat]; format.revision != 0)
    check_store_format(etcd.get_settings().prefix + " in etcd", format.value);
  return control;
}

void read_etcd_records(EtcdClient& etcd, const std::vector<std::string>& key_prefixes, const Store::Visitor& visit) {
  const ControlSnapshot control = read_control_snapshot(etcd, kPageTimeout);
  // A sealed journal may be partly applied. Its batch is not yet acknowledged, so the preceding revision is up to date.
  const std::int64_t seal_revision = control[etcd_key::kJournalSealed].revision;
  for (const std::string& key_prefix : key_prefixes)
    read_records(etcd, key_prefix, seal_revision == 0 ? control.revision : seal_revision - 1, visit);
}

}  // namespace slicewatch
