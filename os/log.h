#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string_view>

namespace slicewatch {

// The values are syslog priorities.
enum class Severity : std::uint8_t { kError = 3, kWarning = 4, kInfo = 6 };

// Writes one line to stderr, with secrets redacted and control characters escaped. The prefix is `severity` if stderr
// is the systemd journal, and `label` otherwise. Thread-safe.
void log_line(Severity severity, std::string_view label, std::string_view message);

template <typename... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log_line(Severity::kInfo, "info", fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_line(Severity::kWarning, "warning", fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace slicewatch
