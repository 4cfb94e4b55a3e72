// Tests the Store contract against each implementation.

#include "os/clock.h"
#include "registry/election/election.h"
#include "registry/store/etcd_store.h"
#include "registry/store/sqlite_store.h"
#include "tests/support/checks.h"
#include "tests/support/test_etcd.h"
#include "tests/support/test_server.h"

namespace slicewatch {
namespace {

using Records = std::map<std::string, std::string>;

Records load_all_records(Store& store) {
  Records records;
  store.load([&](std::string_view key, std::string_view value) { records.emplace(key, value); });
  return records;
}

std::vector<Store::Write> to_writes(const Records& records) {
  std::vector<Store::Write> writes;
  for (const auto& [key, value] : records) writes.push_back({key, value});
  return writes;
}

Records make_records(int count, const std::string& value) {
  Records records;
  for (int index = 0; index < count; ++index) records[fmt::format("host/{}", index)] = value;
  return records;
}

SharedLeadership preempt_leader(const TestEtcd& etcd) {
  EtcdClient client({.urls = {etcd.get_url()}, .lease_ttl = 600s});
  Candidate candidate({}, client.get_settings().lease_ttl, CampaignMode::kPreempt);
  run_election_round(candidate, candidate.start_round({}, get_monotonic_time()), client);
  return candidate.get_leadership();
}

// Retries after a timeout, as the registry does: on a busy machine, etcd may need over 2 s for a large transaction.
void commit_records(Store& store, const Records& records) {
  for (int attempt = 1;; ++attempt) {
    const Time start = get_monotonic_time();
    try {
      store.commit(to_writes(records));
      return;
    } catch (const StoreError&) {
      if (attempt == 5 || get_monotonic_time() - start < 1900ms) throw;
    }
  }
}

class StoreContractTest : public testing::TestWithParam<std::string> {
 protected:
  StoreContractTest() {
    if (GetParam() == "etcd") etcd.start();
    store = open_store();
    load_all_records(*store);
  }

  std::unique_ptr<Store> open_store() {
    leadership = GetParam() == "etcd" ? preempt_leader(etcd) : std::make_shared<Leadership>();
    return GetParam() == "etcd" ? open_etcd_store(etcd.make_client(), leadership)
                                : open_sqlite_store(directory / "db", leadership);
  }

  Records reopen_and_load() { return load_all_records(*(store = open_store())); }

  TemporaryDirectory directory;
  TestEtcd etcd;
  SharedLeadership leadership;
  std::unique_ptr<Store> store;
};

TEST_P(StoreContractTest, PersistsChangesAndDeletions) {
  store->commit(to_writes({{"a", "1"}, {"a b/\"ü\"", ""}, {"aa", "2"}, {"b", "3"}}));
  store->commit({{"a", std::nullopt}, {"b", "4"}, {"never", std::nullopt}});
  store->commit({});
  EXPECT_EQ(reopen_and_load(), (Records{{"a b/\"ü\"", ""}, {"aa", "2"}, {"b", "4"}}));
}

TEST_P(StoreContractTest, CommitsBatchOfAnySize) {
  for (const int count : {126, 127, 128, 9000}) {
    const Records records = make_records(count, std::string(300, static_cast<char>('a' + (count % 26))));
    commit_records(*store, records);
    EXPECT_TRUE(reopen_and_load() == records) << count;
  }
}

TEST_P(StoreContractTest, ValueCanGrowToMegabytesAndShrink) {
  for (const std::size_t kibibytes : {5000, 1024, 512, 1, 600}) {
    std::string value(kibibytes * 1024, 'x');
    for (std::size_t offset = 0; offset < value.size(); offset += 1000)
      value[offset] = static_cast<char>('a' + (offset % 23));
    const Records records{{"big", value}, {"big2", "next"}};
    commit_records(*store, records);
    EXPECT_TRUE(reopen_and_load() == records) << kibibytes;
  }
  store->commit({{"big", std::nullopt}});
  EXPECT_EQ(reopen_and_load(), (Records{{"big2", "next"}}));
}

TEST_P(StoreContractTest, PreviousLeaderCannotWriteAfterTakeover) {
  const SharedLeadership old_leadership = leadership;
  const auto new_store = open_store();
  load_all_records(*new_store);
  new_store->commit({{"counter/restores", "1"}});
  EXPECT_THROW(store->commit({{"late", "1"}}), StoreError);
  EXPECT_TRUE(old_leadership->has_ended());
  EXPECT_EQ(reopen_and_load(), (Records{{"counter/restores", "1"}}));
}

TEST_P(StoreContractTest, ErrorNamesDamagedRecord) {
  store->commit({{"bad", "1"}});
  EXPECT_THAT([&] { open_store()->load([](auto /*key*/, auto /*value*/) { throw InputError("invalid value"); }); },
              testing::ThrowsMessage<FatalStoreError>(HasSubstr("record \"bad\": invalid value")));
}

INSTANTIATE_TEST_SUITE_P(, StoreContractTest, testing::Values("sqlite", "etcd"),
                         [](const auto& parameter_info) { return parameter_info.param; });

// Puts a proxy between the store and etcd, which delays one transaction and responds to it with an error.
class UnreliableEtcdTest : public testing::Test {
 protected:
  UnreliableEtcdTest() { etcd.start(); }

  std::unique_ptr<Store> take_over_store() {
    auto store = open_etcd_store(EtcdClient({{proxy.get_url()}}), preempt_leader(etcd));
    loaded_records = load_all_records(*store);
    return store;
  }

  ClientResponse forward_request(const std::string& route, const std::string& body) const {
    return HttpClient().send({"POST", etcd.get_url() + route, {}, body, 20s, std::size_t{1} << 30U});
  }

  void deliver_delayed_transaction() {
    const std::scoped_lock lock(mutex);
    EXPECT_EQ(forward_request("/v3/kv/txn", delayed_transaction).status, 200);
  }

  TestEtcd etcd;
  Records loaded_records;
  std::atomic<int> transactions_until_fault = -1;
  std::mutex mutex;
  std::string delayed_transaction;
  TestServer proxy{[this](const HttpRequest& request, const ResponseWriter& response_writer) {
    if (request.path.back() == "txn" && transactions_until_fault-- == 0) {
      const std::scoped_lock lock(mutex);
      delayed_transaction = request.body;
      throw HttpError(503, "lost");
    }
    const ClientResponse response = forward_request(fmt::format("/{}", fmt::join(request.path, "/")), request.body);
    response_writer.send({response.status, response.body});
  }};
};

TEST_F(UnreliableEtcdTest, BatchIsAtomicWhicheverTransactionFails) {
  std::set<bool> outcomes;
  // The commit has five transactions: one writes the journal, three apply it, and one clears it.
  for (int fault_index = 0; fault_index < 10; ++fault_index) {
    const Records before = make_records(300, "before");
    const Records after = make_records(300, "after");
    const auto store = take_over_store();
    commit_records(*store, before);
    transactions_until_fault = fault_index / 2;
    EXPECT_THROW(store->commit(to_writes(after)), StoreError);
    if (fault_index % 2 == 1) deliver_delayed_transaction();

    Records backup_records;
    EtcdClient reader = etcd.make_client();
    read_etcd_records(reader, {""},
                      [&](std::string_view key, std::string_view value) { backup_records.emplace(key, value); });
    EXPECT_TRUE(backup_records == before || backup_records == after) << fault_index;
    take_over_store();
    EXPECT_TRUE(loaded_records == before || loaded_records == after) << fault_index;
    outcomes.insert(loaded_records == after);
  }
  EXPECT_EQ(outcomes.size(), 2U);
}

TEST_F(UnreliableEtcdTest, DelayedTransactionDoesNotOverwriteNewerTransaction) {
  const auto store = take_over_store();
  transactions_until_fault = 0;
  EXPECT_THROW(store->commit({{"a", "old"}}), StoreError);
  store->commit({{"a", "new"}});
  deliver_delayed_transaction();
  take_over_store();
  EXPECT_EQ(loaded_records, (Records{{"a", "new"}}));
}

TEST(EtcdCompaction, CompactsOnlyWithoutKeysOutsidePrefix) {
  TestEtcd etcd;
  etcd.start().run_etcdctl({"put", "/foreign", "1"});
  const auto store = open_etcd_store(etcd.make_client(), preempt_leader(etcd));
  load_all_records(*store);
  const auto write_then_read_first_revision = [&] {
    for (int count = 0; count < 100; ++count) commit_records(*store, {{"a", std::string(500'000, 'x')}});
    return etcd.run_etcdctl({"get", "/foreign", "--rev", "2"});
  };
  EXPECT_EQ(write_then_read_first_revision().out, "/foreign\n1\n");
  etcd.run_etcdctl({"del", "/foreign"});
  EXPECT_THAT(write_then_read_first_revision().err, HasSubstr("has been compacted"));
}

}  // namespace
}  // namespace slicewatch
