#include "model/chip_info.h"

#include "tests/support/checks.h"
#include "util/text.h"

namespace slicewatch {
namespace {

TEST(ChipInfo, RoundTripsEveryValueTypeAndByte) {
  const std::string max_length_text(kMaxNameBytes, '\xff');
  const ChipInfo::Entries entries{{"", std::string_view("a\0b", 3)},
                                  {"empty", ""},
                                  {"no", false},
                                  {"yes", true},
                                  {"zero", 0},
                                  {"max", INT64_MAX},
                                  {"min", INT64_MIN},
                                  {max_length_text, max_length_text}};
  ChipInfo info;
  info.set("zero", "to be replaced");
  for (const auto& [key, value] : entries) info.set(key, value);
  EXPECT_EQ(info.get_entries(), entries);
  EXPECT_EQ(info, ChipInfo(entries));
}

}  // namespace
}  // namespace slicewatch
