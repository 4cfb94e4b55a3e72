#pragma once

#include <initializer_list>
#include <string>

#include "util/enum_names.h"
#include "util/histogram.h"

namespace slicewatch {

// Writes the Prometheus text format. Each sample belongs to the most recently begun metric family.
class MetricsWriter {
 public:
  using LabelList = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  static constexpr std::string_view kContentType = "text/plain; version=0.0.4; charset=utf-8";

  // Each adds the prefix "slicewatch_" to `name`.
  MetricsWriter& begin_gauge(std::string_view name, std::string_view help) { return begin_family(name, "gauge", help); }
  MetricsWriter& begin_counter(std::string_view name, std::string_view help) {
    return begin_family(name, "counter", help);
  }
  MetricsWriter& begin_histogram(std::string_view name, std::string_view help) {
    return begin_family(name, "histogram", help);
  }

  template <typename Value>
    requires std::is_arithmetic_v<Value>
  void add_sample(LabelList labels, Value value) {
    add_line("", format_labels(labels), static_cast<double>(value));
  }
  void add_sample(LabelList labels, Seconds value) { add_sample(labels, value.count()); }
  void add_sample(LabelList labels, const Histogram& value);
  // Adds one sample per enumerator, labelled `key`. The value is 1 for `current` and 0 for the others.
  template <typename Enum>
  void add_state_set(LabelList labels, std::string_view key, Enum current) {
    const std::string common_labels = format_labels(labels);
    for (const auto name : get_enum_names(Enum{}))
      add_line("", append_label(common_labels, key, name), name == to_string(current) ? 1 : 0);
  }

  std::string take_text() { return std::move(text_); }

 private:
  MetricsWriter& begin_family(std::string_view name, std::string_view type, std::string_view help);
  static std::string format_labels(LabelList labels);
  static std::string append_label(std::string labels, std::string_view key, std::string_view value);
  void add_line(std::string_view suffix, std::string_view labels, double value);

  std::string text_;
  std::string family_;
};

void write_request_metrics(MetricsWriter& writer, std::string_view prefix, const HttpRequestMetrics& metrics);

}  // namespace slicewatch
