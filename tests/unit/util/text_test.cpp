#include "util/text.h"

#include "tests/support/checks.h"

namespace slicewatch {
namespace {

TEST(Text, EscapesOnlyControlCharactersAndInvalidUtf8) {
  EXPECT_EQ(escape_unprintable("größe 東京 🙂"), "größe 東京 🙂");
  EXPECT_EQ(escape_unprintable("a\x1b[2J\r\n"), R"(a\x1b[2J\x0d\x0a)");
  EXPECT_EQ(escape_unprintable("\xc2\x9b"), R"(\xc2\x9b)");
  EXPECT_EQ(escape_unprintable("\xff\xe2\x82"), R"(\xff\xe2\x82)");
  EXPECT_EQ(escape_unprintable("\xe0\x80\x9b"), R"(\xe0\x80\x9b)");
}

TEST(Text, TruncatesAtCharacterBoundary) {
  EXPECT_EQ(truncate_text("ééééé", 8), "éé...");
  EXPECT_EQ(truncate_text("short", 8), "short");
}

TEST(Text, ParseIntRejectsNonIntegersAndOutOfRangeValues) {
  EXPECT_EQ(parse_int(" 07 ", 0, 9), 7);
  for (const char* text : {"", "-1", "1.0", "1e1", "0x1", "10", "99999999999999999999"}) {
    EXPECT_THAT(capture_error_message([&] { parse_int(text, 0, 9); }), HasSubstr("from 0 to 9")) << text;
  }
}

// Slice ids contain this hash and are stored, so the value must never change.
TEST(Text, FingerprintIsStable) { EXPECT_EQ(compute_fingerprint("slicewatch"), "1d9a338e660ab5f7"); }

}  // namespace
}  // namespace slicewatch
