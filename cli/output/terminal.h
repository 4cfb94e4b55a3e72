#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/json.h"

namespace slicewatch {

enum class TextStyle : std::uint8_t { kPlain, kGood, kNotice, kWarning, kBad, kHeading };

// `state` is the name of any state, health or use.
TextStyle get_state_style(std::string_view state);

// Escapes control characters, and adds colour if stdout is a terminal and NO_COLOR is not set.
std::string apply_style(std::string_view text, TextStyle style = TextStyle::kPlain);

// Writes to stderr.
void print_notice(std::string_view message);
void print_json(const Json& value);

struct Cell {
  // NOLINTBEGIN(google-explicit-constructor): allows a row to be a braced list of strings
  Cell(std::string_view value, TextStyle text_style = TextStyle::kPlain) : text(value), style(text_style) {}
  Cell(std::string value) : text(std::move(value)) {}
  Cell(const char* value) : text(value) {}
  // NOLINTEND(google-explicit-constructor)

  std::string text;
  TextStyle style = TextStyle::kPlain;
};

// Returns `state` in its style, with spaces for underscores.
Cell make_state_cell(std::string_view state);

// Aligned columns. An empty cell shows as "-", except in the last column.
class Table {
 public:
  // Without headings, the first column holds labels.
  explicit Table(const std::vector<std::string_view>& headings = {});

  void add_row(std::vector<Cell> row);
  // If there are no rows, prints `empty_message` instead of the headings.
  void print_rows(std::string_view empty_message = {}) const;

 private:
  std::vector<std::vector<Cell>> rows_;
  std::vector<std::size_t> widths_;
  bool has_label_column_;
};

// Orders "w-2" before "w-10".
bool is_natural_less(const std::string& a, const std::string& b);

// Prints {"KEY": [...]} with one item per line. Items are buffered, so a failed listing prints nothing.
class JsonList {
 public:
  void add_item(const Json& item);
  void print_items(std::string_view key) const;

 private:
  std::string items_;
};

}  // namespace slicewatch
