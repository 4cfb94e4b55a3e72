#include "registry/store/commit_queue.h"

#include "tests/support/checks.h"

namespace slicewatch {
namespace {

class CommitQueueTest : public testing::Test {
 protected:
  // Commits the changes of the state's initialization.
  CommitQueueTest() {
    if (queue.poll(now) != nullptr) queue.complete_commit(std::nullopt);
  }

  // Adds a change, and a waiter that appends its result to `results`.
  void write_counter(const std::string& name, std::int64_t value) {
    queue.add_changes({.counters = {{name, value}}});
    queue.add_waiter([this, name](const auto& error) { results.push_back(name + ": " + error.value_or("stored")); });
  }

  Time now{1h};
  RegistryState state{{}, {}, {}, now};
  CommitQueue queue{state};
  std::vector<std::string> results;
};

TEST_F(CommitQueueTest, ChangeMadeDuringCommitIsAcknowledgedOnlyByNextCommit) {
  write_counter("a", 1);
  ASSERT_NE(queue.poll(now), nullptr);
  write_counter("b", 2);
  write_counter("c", 3);
  EXPECT_EQ(queue.poll(now), nullptr);
  EXPECT_THAT(results, IsEmpty());
  queue.complete_commit(std::nullopt);
  EXPECT_THAT(results, ElementsAre("a: stored"));
  EXPECT_EQ(queue.poll(now)->counters.size(), 2U);
  queue.complete_commit(std::nullopt);
  EXPECT_THAT(results, ElementsAre("a: stored", "b: stored", "c: stored"));
}

TEST_F(CommitQueueTest, FailedBatchIsRetriedWithNewerChangesAfterInterval) {
  write_counter("a", 1);
  write_counter("b", 1);
  queue.poll(now);
  write_counter("b", 2);
  queue.complete_commit("disk full");
  EXPECT_EQ(queue.poll(now + 499ms), nullptr);
  EXPECT_THAT(results, ElementsAre("a: disk full", "b: disk full", "b: disk full"));
  const WriteBatch* batch = queue.poll(now + 500ms);
  ASSERT_NE(batch, nullptr);
  EXPECT_EQ(get_counter(*batch, "a"), 1);
  EXPECT_EQ(get_counter(*batch, "b"), 2);
}

TEST_F(CommitQueueTest, StalledCommitFailsAllWaitersAfterTimeout) {
  write_counter("a", 1);
  queue.poll(now);
  write_counter("b", 2);
  queue.poll(now + 4999ms);
  EXPECT_THAT(results, IsEmpty());
  EXPECT_EQ(queue.poll(now + 5s), nullptr);
  EXPECT_THAT(results, ElementsAre(StartsWith("a: store commit timed out"), StartsWith("b: store commit timed out")));
}

TEST_F(CommitQueueTest, FinalBatchIncludesFailedCommitInFlight) {
  write_counter("a", 1);
  queue.poll(now);
  write_counter("b", 2);
  EXPECT_EQ(queue.take_final_batch(true, now).counters.size(), 2U);
}

}  // namespace
}  // namespace slicewatch
