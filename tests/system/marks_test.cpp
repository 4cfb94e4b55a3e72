#include "probes/marks/marks.h"

#include <sys/stat.h>

#include "os/clock.h"
#include "tests/support/checks.h"
#include "tests/support/temporary_directory.h"

namespace slicewatch {
namespace {

class MarksTest : public testing::Test {
 protected:
  MarkFacts scan_with_new_probe(Millis elapsed = 0s) const {
    return MarkProbe().scan_directories({directory / "absent", directory.get_path()}, get_monotonic_time() + elapsed,
                                        get_wall_time() + elapsed);
  }
  MarkFacts scan_marks(Millis elapsed, Millis clock_step = 0s) {
    return probe.scan_directories({directory.get_path()}, get_monotonic_time() + elapsed,
                                  get_wall_time() + elapsed + clock_step);
  }

  TemporaryDirectory directory;
  MarkProbe probe;
};

TEST_F(MarksTest, AcceptsEditorFormattingAndIgnoresTemporaryFiles) {
  write_file(directory / "gpud.toml",
             "\xef\xbb\xbfstate = \"Failed \"\r\nchip = '00000000:9B:00.0'\r\nreason = \"hot\\n\\u001b\"");
  for (const char* temporary_name : {".hidden", "gpud.toml~", "gpud.toml.tmp"})
    write_file(directory / temporary_name, "incomplete");
  const MarkFacts marks = scan_with_new_probe();
  EXPECT_THAT(marks.errors, IsEmpty());
  ASSERT_EQ(marks.files.size(), 1);
  EXPECT_EQ(marks.files[0].mark, (Mark{MarkState::kFailed, "gpud", R"(hot\x0a\x1b)"}));
  EXPECT_EQ(marks.files[0].chip, "00000000:9B:00.0");
}

TEST_F(MarksTest, FileBeingRewrittenKeepsPreviousMark) {
  const auto scan_at_fixed_time = [this, now = get_monotonic_time(), wall_time = get_wall_time()] {
    return probe.scan_directories({directory.get_path()}, now, wall_time);
  };
  write_file(directory / "nhc", "state = 'failed'");
  const MarkFacts expected = scan_at_fixed_time();
  write_file(directory / "nhc", "");
  EXPECT_EQ(scan_at_fixed_time(), expected);
}

TEST_F(MarksTest, ExpiresAfterDurationOrAtTime) {
  write_file(directory / "a", "state = 'busy'\nexpires = '10m'");
  write_file(directory / "b", "state = 'busy'\nexpires = 2020-01-01T00:00:00Z");
  write_file(directory / "c", "state = 'busy'\nexpires = '2200-01-01T00:00:00.5+01:00'");
  EXPECT_EQ(scan_with_new_probe(9min).files.size(), 2);
  EXPECT_EQ(scan_with_new_probe(11min).files.size(), 1);
  EXPECT_THAT(scan_with_new_probe().errors, IsEmpty());
}

TEST_F(MarksTest, ClockStepDoesNotChangeLifetime) {
  write_file(directory / "before", "state = 'failed'\nexpires = '10m'");
  ASSERT_EQ(scan_marks(0s).files.size(), 1);
  write_file(directory / "during", "state = 'failed'\nexpires = '10m'");
  EXPECT_EQ(scan_marks(2s, 24h).files.size(), 2);
  const MarkTimestamps saved_state = probe.get_state();
  probe = MarkProbe();
  probe.restore_state(saved_state, {});
  EXPECT_EQ(scan_marks(9min, 24h).files.size(), 2);
  EXPECT_THAT(scan_marks(11min, 24h).files, IsEmpty());
}

TEST_F(MarksTest, MarkExpiredByWrongClockReturnsAfterCorrection) {
  write_file(directory / "mark", "state = 'failed'\nexpires = '10m'");
  ASSERT_THAT(scan_marks(0s, 24h).files, IsEmpty());
  EXPECT_EQ(scan_marks(2s).files.size(), 1);
}

TEST_F(MarksTest, FutureWriteTimeIsUnknownOnlyAtFirstScan) {
  write_file(directory / "a", "state = 'repaired'");
  EXPECT_EQ(scan_marks(0s, -24h).files.at(0).write_time, Time::min());
  write_file(directory / "b", "state = 'repaired'");
  EXPECT_GT(scan_marks(1h, -24h).files.at(1).write_time, get_monotonic_time());
}

TEST_F(MarksTest, ReportsEachInvalidFile) {
  write_file(directory / "1", "state = 'broken'");
  write_file(directory / "2", "state = 'busy'\nexpire = '1h'");
  write_file(directory / "3", "failed");
  write_file(directory / "4", "");
  ASSERT_EQ(mkfifo((directory / "5").c_str(), 0600), 0);
  EXPECT_THAT(scan_with_new_probe(1min).errors,
              ElementsAre(HasSubstr("not one of failed, busy"),
                          HasSubstr("2:2: expire: no such setting; the nearest is \"expires\""),
                          HasSubstr("not valid TOML"), HasSubstr("state is missing"), HasSubstr("not a file")));
}

}  // namespace
}  // namespace slicewatch
