#include "registry/store/checksums.h"

#include <map>

#include "tests/support/checks.h"

namespace slicewatch {
namespace {

using StoredRecords = std::map<std::string, std::string>;

// Returns the error, or "intact".
std::string verify_records(const StoredRecords& records) {
  RecordChecksums checksums;
  try {
    const auto verifier = checksums.make_verifier([](std::string_view /*key*/, std::string_view /*json*/) {});
    for (const auto& [key, value] : records) verifier(key, value);
    checksums.verify_sum("the store");
    return "intact";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

class ChecksumsTest : public testing::Test {
 protected:
  // The store starts with one record in format 1.
  ChecksumsTest() {
    checksums.make_verifier([](std::string_view /*key*/, std::string_view /*json*/) {})("old", "1");
    commit_writes({{"a", "2"}, {"b", "3"}, {"counter/fence", "41"}});
  }

  void commit_writes(const std::vector<Store::Write>& writes) {
    for (const auto& [key, value] : checksums.add_checksums(writes)) {
      records.erase(key);
      if (value) records[key] = *value;
    }
  }

  StoredRecords records{{"old", "1"}};
  RecordChecksums checksums;
};

TEST_F(ChecksumsTest, SumMatchesAfterChangesAndDeletions) {
  commit_writes({{"old", "4"}, {"a", std::nullopt}, {"never", std::nullopt}});
  EXPECT_EQ(verify_records(records), "intact");
  EXPECT_EQ(CommitRecord::decode(records.at("commit")).sequence, 2);
  EXPECT_EQ(CommitRecord::decode(records.at("commit")).fence, 41);
}

TEST_F(ChecksumsTest, DetectsEveryFlippedBitAndMissingRecord) {
  ASSERT_EQ(verify_records(records), "intact");
  for (const auto& [key, value] : records) {
    StoredRecords damaged = records;
    damaged.erase(key);
    EXPECT_THAT(verify_records(damaged), HasSubstr("is damaged")) << key;
    const std::string record_bytes = key + value;
    for (std::size_t bit = 0; bit < 8 * record_bytes.size(); ++bit) {
      std::string flipped = record_bytes;
      flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << (bit % 8)));
      StoredRecords changed = damaged;
      changed[flipped.substr(0, key.size())] = flipped.substr(key.size());
      ASSERT_NE(verify_records(changed), "intact") << key << ", bit " << bit;
    }
  }
}

TEST_F(ChecksumsTest, DetectsOutdatedRecord) {
  const std::string outdated = records.at("a");
  commit_writes({{"a", "5"}});
  records["a"] = outdated;
  EXPECT_THAT(verify_records(records), HasSubstr("changed outside commit 2"));
}

}  // namespace
}  // namespace slicewatch
