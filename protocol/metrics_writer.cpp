#include "protocol/metrics_writer.h"

namespace slicewatch {

MetricsWriter& MetricsWriter::begin_family(std::string_view name, std::string_view type, std::string_view help) {
  family_ = fmt::format("slicewatch_{}", name);
  text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", family_, help, type);
  return *this;
}

void MetricsWriter::add_sample(LabelList labels, const Histogram& value) {
  const std::string common_labels = format_labels(labels);
  double count = 0;
  for (std::size_t bucket = 0; bucket < value.counts.size(); ++bucket) {
    count += static_cast<double>(value.counts.at(bucket));
    const std::string bound =
        bucket < Histogram::kBounds.size() ? fmt::to_string(Histogram::kBounds.at(bucket)) : "+Inf";
    add_line("_bucket", append_label(common_labels, "le", bound), count);
  }
  add_line("_sum", common_labels, value.sum.count());
  add_line("_count", common_labels, count);
}

std::string MetricsWriter::format_labels(LabelList labels) {
  std::string text;
  for (const auto& [key, value] : labels) text = append_label(std::move(text), key, value);
  return text;
}

// Label values come from parsed JSON, so they are valid UTF-8.
std::string MetricsWriter::append_label(std::string labels, std::string_view key, std::string_view value) {
  labels.append(labels.empty() ? "" : ",").append(key).append("=\"");
  for (const char c : value) {
    if (c == '"' || c == '\\' || c == '\n') labels += '\\';
    labels += c == '\n' ? 'n' : c;
  }
  return labels += '"';
}

void MetricsWriter::add_line(std::string_view suffix, std::string_view labels, double value) {
  text_.append(family_).append(suffix);
  if (!labels.empty()) text_.append("{").append(labels).append("}");
  fmt::format_to(std::back_inserter(text_), " {}\n", value);
}

void write_request_metrics(MetricsWriter& writer, std::string_view prefix, const HttpRequestMetrics& metrics) {
  writer.begin_counter(fmt::format("{}http_requests_total", prefix), "HTTP responses sent.");
  for (const auto& [route, entry] : metrics.routes) {
    for (const auto& [status, count] : entry.count_by_status)
      writer.add_sample({{"route", route}, {"code", std::to_string(status)}}, count);
  }
  writer.begin_histogram(fmt::format("{}http_request_duration_seconds", prefix),
                         "Time from receiving a complete request to its response, excluding long polls.");
  for (const auto& [route, entry] : metrics.routes) writer.add_sample({{"route", route}}, entry.durations);
}

}  // namespace slicewatch
