#include "os/log.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "os/state_dir.h"
#include "util/text.h"

namespace slicewatch {
namespace {

// Compares the device and inode, because JOURNAL_STREAM is inherited even if stderr was redirected.
bool is_stderr_journal() {
  struct stat status{};
  return fstat(STDERR_FILENO, &status) == 0 &&
         get_environment_variable("JOURNAL_STREAM") == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

}  // namespace

void log_line(Severity severity, std::string_view label, std::string_view message) {
  static const bool kIsJournal = is_stderr_journal();
  const std::string prefix = kIsJournal ? fmt::format("<{}>", static_cast<int>(severity)) : fmt::format("{}: ", label);
  // A write error is ignored, so that a logging failure does not stop the program.
  static_cast<void>(std::fputs((prefix + escape_unprintable(redact_secrets(message)) + '\n').c_str(), stderr));
}

}  // namespace slicewatch
