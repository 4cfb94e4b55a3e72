#include "util/time.h"

#include "tests/support/checks.h"

namespace slicewatch {
namespace {

TEST(Time, ParseDurationRequiresUnit) {
  EXPECT_EQ(parse_duration("1.5s"), 1500ms);
  EXPECT_EQ(parse_duration(" 10 M "), 10min);
  EXPECT_EQ(parse_duration("1d"), 24h);
  for (const char* text : {"5", "s", "-1s", "0s", "nans", "infd", "1h30m", "99999d"}) {
    EXPECT_THAT(capture_error_message([&] { parse_duration(text); }), HasSubstr("not a duration")) << text;
  }
}

TEST(Time, FormatAgeRoundsDown) {
  EXPECT_EQ(format_age(-3s), "0s");
  EXPECT_EQ(format_age(4min + 59s), "4m");
  EXPECT_EQ(format_age(3h + 12min), "3h12m");
  EXPECT_EQ(format_age(52h), "2d4h");
}

TEST(Time, FormatsAndParsesRfc3339) {
  const WallTime time(1'798'884'000'999ms);
  EXPECT_EQ(format_rfc3339(time), "2027-01-02T10:00:00Z");
  EXPECT_EQ(parse_rfc3339("2027-01-02T12:00:00+02:00"), time - 999ms);
  EXPECT_THAT(capture_error_message([] { parse_rfc3339("yesterday"); }), HasSubstr("not a time"));
}

}  // namespace
}  // namespace slicewatch
