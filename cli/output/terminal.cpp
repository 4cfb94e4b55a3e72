#include "cli/output/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "os/log.h"
#include "os/state_dir.h"
#include "util/enum_names.h"

namespace slicewatch {
namespace {

bool is_colour_enabled() {
  static const bool kIsEnabled = isatty(STDOUT_FILENO) == 1 && get_environment_variable("NO_COLOR").empty() &&
                                 get_environment_variable("TERM") != "dumb";
  return kIsEnabled;
}

std::size_t count_code_points(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80U; });
}

}  // namespace

void print_notice(std::string_view message) { log_line(Severity::kInfo, "slicewatch", message); }

TextStyle get_state_style(std::string_view state) {
  const auto is_one_of = [&](auto... names) { return ((state == names) || ...); };
  if (is_one_of("ready", "held", "alive", "ok", "idle")) return TextStyle::kGood;
  if (is_one_of("in_use", "queued", "busy", "scheduled")) return TextStyle::kNotice;
  if (is_one_of("uncertain", "draining", "silent", "unknown", "imminent", "preempted")) return TextStyle::kWarning;
  return is_one_of("broken", "degraded", "dead", "failed") ? TextStyle::kBad : TextStyle::kPlain;
}

std::string apply_style(std::string_view text, TextStyle style) {
  constexpr auto kAnsiCodes = make_string_array("", "32", "36", "33", "1;31", "1");
  if (style == TextStyle::kPlain || !is_colour_enabled()) return escape_unprintable(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kAnsiCodes.at(static_cast<std::size_t>(style)), escape_unprintable(text));
}

void print_json(const Json& value) { fmt::print("{}\n", dump_json(value, 2, JsonEncoding::kAscii)); }

Cell make_state_cell(std::string_view state) {
  Cell cell(state, get_state_style(state));
  std::ranges::replace(cell.text, '_', ' ');
  return cell;
}

Table::Table(const std::vector<std::string_view>& headings) : has_label_column_(headings.empty()) {
  if (has_label_column_) return;
  add_row({headings.begin(), headings.end()});
  for (Cell& heading : rows_.front()) heading.style = TextStyle::kHeading;
}

void Table::add_row(std::vector<Cell> row) {
  if (has_label_column_) row.front().style = TextStyle::kHeading;
  widths_.resize(std::max(widths_.size(), row.size()));
  for (std::size_t column = 0; column < row.size(); ++column) {
    std::string& text = row[column].text;
    text = text.empty() && (has_label_column_ || column + 1 < row.size()) ? "-" : escape_unprintable(text);
    widths_[column] = std::max(widths_[column], count_code_points(text));
  }
  if (row.back().text.empty()) row.pop_back();
  rows_.push_back(std::move(row));
}

void Table::print_rows(std::string_view empty_message) const {
  if (!empty_message.empty() && rows_.size() == (has_label_column_ ? 0 : 1)) {
    fmt::print("{}\n", empty_message);
    return;
  }
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += apply_style(row[column].text, row[column].style);
      if (column + 1 < row.size()) line.append(widths_[column] - count_code_points(row[column].text) + 2, ' ');
    }
    fmt::print("{}\n", line);
  }
}

bool is_natural_less(const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; }

void JsonList::add_item(const Json& item) {
  items_.append(items_.empty() ? "\n" : ",\n").append(dump_json(item, -1, JsonEncoding::kAscii));
}

void JsonList::print_items(std::string_view key) const { fmt::print("{{\"{}\": [{}\n]}}\n", key, items_); }

}  // namespace slicewatch
