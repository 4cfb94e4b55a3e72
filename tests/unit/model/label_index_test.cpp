#include "model/label_index.h"

#include <random>

#include "tests/support/checks.h"

namespace slicewatch {
namespace {

std::vector<DenseId> bitset_to_vector(const SparseBitset& bitset) {
  std::vector<DenseId> ids;
  for (const DenseId id : bitset) ids.push_back(id);
  EXPECT_EQ(ids.size(), bitset.size());
  EXPECT_EQ(ids.empty(), bitset.empty());
  return ids;
}

TEST(LabelIndex, SelectsTheSameHostsAsSelectorMatches) {
  constexpr DenseId kHostCount = 400;
  std::minstd_rand random(kHostCount);
  LabelIndex index;
  std::map<DenseId, Labels> labels_by_host;
  for (int step = 0; step < 3000; ++step) {
    // Some ids are offset by 5000, so that entire bitset words are added and removed.
    const auto host = static_cast<DenseId>((random() % kHostCount) + (random() % 50 == 0 ? 5000 : 0));
    if (const auto entry = labels_by_host.extract(host)) index.remove_host(host, entry.mapped());
    if (random() % 4 != 0) {
      Labels& labels = labels_by_host[host] = {{"name", std::to_string(host)}, {"rack", std::to_string(host / 70)}};
      if (random() % 2 == 0) labels.set("sparse", random() % 2 == 0 ? "" : "x");
      index.add_host(host, labels);
    }
    const std::array<std::string, 10> terms{"sparse",
                                            "!sparse",
                                            "sparse=",
                                            "sparse!=x",
                                            "absent",
                                            "!absent",
                                            "rack in (1,4,71,9)",
                                            "rack notin (0,2)",
                                            fmt::format("name={}", host),
                                            "name!=7"};
    const Selector selector =
        Selector::parse(terms.at(random() % terms.size()) + ',' + terms.at(random() % terms.size()));
    std::vector<DenseId> expected;
    for (const auto& [host_id, labels] : labels_by_host) {
      if (selector.matches(labels)) expected.push_back(host_id);
    }
    const SparseBitset selected = index.select_hosts(selector);
    ASSERT_EQ(bitset_to_vector(selected), expected) << selector.to_string();
    ASSERT_EQ(selected.contains(host), std::ranges::binary_search(expected, host));
  }
}

}  // namespace
}  // namespace slicewatch
