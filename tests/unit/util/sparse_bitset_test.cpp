#include "util/sparse_bitset.h"

#include "tests/support/checks.h"

namespace slicewatch {
namespace {

TEST(SparseBitset, FindsZerosAroundWordBoundaries) {
  std::vector<DenseId> counts(200, 1);
  for (const DenseId index : {0, 63, 64, 199}) counts[index] = 0;
  const SparseBitset zeros = SparseBitset::from_zero_counts(counts);
  std::vector<DenseId> ids;
  for (const DenseId id : zeros) ids.push_back(id);
  EXPECT_THAT(ids, ElementsAre(0, 63, 64, 199));
  EXPECT_EQ(zeros.size(), ids.size());
  EXPECT_FALSE(zeros.empty());
}

}  // namespace
}  // namespace slicewatch
