#include "model/labels.h"

#include <map>
#include <random>

#include "tests/support/checks.h"

namespace slicewatch {
namespace {

TEST(Labels, MatchStdMapUnderRandomOperations) {
  const std::vector<std::string> keys{
      "a", "b", std::string(317, 'k'), kPodTypeLabel, kWorkerIdLabel, kSubclusterLabel, "slicewatch/x", "z"};
  std::minstd_rand random(static_cast<unsigned>(keys.size()));
  Labels labels;
  std::map<std::string, std::string> expected;
  for (int step = 0; step < 3000; ++step) {
    const std::string& key = keys[random() % keys.size()];
    if (random() % 3 == 0) {
      labels.erase(key);
      expected.erase(key);
    } else {
      labels.set(key, expected[key] = std::string(random() % 64, 'v'));
    }
    Labels rebuilt;
    for (const auto& [entry_key, value] : expected) rebuilt.set(entry_key, value);
    ASSERT_EQ(labels, rebuilt);
    ASSERT_EQ(labels.size(), expected.size());
    ASSERT_EQ((std::map<std::string, std::string>(labels.begin(), labels.end())), expected);
    ASSERT_EQ(labels.contains(key), expected.contains(key));
    ASSERT_EQ(labels.get_subcluster(), get_label_value(labels, kSubclusterLabel));
  }
}

TEST(Labels, FollowKubernetesSyntax) {
  for (const char* key : {"a", "example.com/Team_1", "a.b"}) EXPECT_EQ(parse_label_key(key), key);
  for (const char* key : {"", "/a", "a/", "A.com/a", "a/b/c", "a b", "-a", "a..b/c", "a_b/c"}) {
    EXPECT_THAT(capture_error_message([&] { parse_label_key(key); }), HasSubstr("not a label key")) << key;
  }
  EXPECT_EQ(to_label_value("_my tpu/1_"), "my-tpu-1");
  EXPECT_EQ(to_label_value(std::string(62, 'a') + "-b"), std::string(62, 'a'));
}

}  // namespace
}  // namespace slicewatch
