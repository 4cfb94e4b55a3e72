#include "util/time.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ctime>

#include "util/error.h"
#include "util/text.h"

namespace slicewatch {

using namespace std::chrono_literals;

Millis parse_duration(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, Millis>, 5> kUnits{
      {{"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"h", 1h}, {"d", 24h}}};
  constexpr Millis kMaxDuration = 24h * 3650;

  text = trim(text);
  double amount = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), amount, std::chars_format::fixed).ptr;
  const std::string suffix = to_lower(trim(text.substr(end - text.data())));
  for (const auto& [name, unit] : kUnits) {
    const double millis = amount * static_cast<double>(unit.count());
    if (suffix == name && millis >= 1 && millis <= static_cast<double>(kMaxDuration.count()))
      return Millis(std::llround(millis));
  }
  throw InputError("{} is not a duration: write it like 500ms, 1.5s, 10m, 1h or 1d, up to 3650d", quote_text(text));
}

std::string format_age(Millis age) {
  age = std::max(age, 0ms);
  if (age < 1min) return fmt::format("{}s", age / 1s);
  if (age < 1h) return fmt::format("{}m", age / 1min);
  if (age < 24h) return fmt::format("{}h{}m", age / 1h, age % 1h / 1min);
  return fmt::format("{}d{}h", age / 24h, age % 24h / 1h);
}

std::string format_rfc3339(WallTime time, Precision precision) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss hms(time - day);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}{}Z", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()}, hms.hours().count(), hms.minutes().count(), hms.seconds().count(),
                     precision == Precision::kSeconds ? "" : fmt::format(".{:03}", hms.subseconds().count()));
}

WallTime parse_rfc3339(const std::string& text) {
  std::tm fields{};
  const char* end = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
  if (end != nullptr) end = strptime(end + (*end == '.' ? std::strspn(end, ".0123456789") : 0), "%z", &fields);
  if (end == nullptr || *end != '\0') throw InputError("{} is not a time like 2027-01-02T10:00:00Z", quote_text(text));
  const std::chrono::seconds utc_offset(fields.tm_gmtoff);
  return WallTime(std::chrono::seconds(timegm(&fields)) - utc_offset);
}

}  // namespace slicewatch
