#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/limits.h"
#include "model/report.h"

namespace slicewatch {

// The unvalidated value of one key from one source.
struct SourcedValue {
  std::string source;  // a name that a user can search for: "TPU_WORKER_ID", "tpu-env WORKER_ID"
  std::string text;
};

// In order of precedence. Entries with empty text are skipped.
using SourcedValues = std::vector<SourcedValue>;

// Returns `values` preceded by the value of a setting, which has the highest precedence.
inline SourcedValues prepend_setting(std::string source, const std::optional<std::string>& setting,
                                     SourcedValues values) {
  values.insert(values.begin(), {std::move(source), setting.value_or("")});
  return values;
}

// Collects the problems of a report and the source of each derived value.
struct ReportDiagnostics {
  struct Origin {
    std::string key;
    std::string value;
    std::string source;
    SourcedValues overridden_values;  // differing values of lower precedence
  };

  template <typename... Args>
  void add_problem(std::string_view code, fmt::format_string<Args...> format, Args&&... args) {
    if (problems.size() == kMaxProblems) return;
    problems.push_back(
        {std::string(code), escape_and_truncate(fmt::format(format, std::forward<Args>(args)...), kMaxMessageBytes)});
  }

  // Returns `value`.
  template <typename Value>
  Value record_origin(std::string key, Value value, std::string source) {
    origins.push_back({std::move(key), fmt::to_string(value), std::move(source)});
    return value;
  }

  // Returns the first candidate that `parse` accepts. Adds a problem for each earlier candidate that it rejects.
  template <typename Parse>
  auto select_first_valid(const char* key, const SourcedValues& candidates, const Parse& parse) {
    std::optional<decltype(parse(std::string_view{}))> selected_value;
    for (const SourcedValue& candidate : candidates) {
      if (candidate.text.empty()) continue;
      try {
        auto value = parse(candidate.text);
        if (!selected_value) {
          selected_value = std::move(value);
          origins.push_back({key, candidate.text, candidate.source});
        } else if (value != *selected_value) {
          origins.back().overridden_values.push_back(candidate);
        }
      } catch (const InputError& error) {
        selected_value ? origins.back().overridden_values.push_back(candidate)
                       : add_problem("invalid_value", "{} is ignored: {}", candidate.source, error.what());
      }
    }
    return selected_value;
  }

  // Like select_first_valid, but for candidates that are expected to differ, so none is recorded as overridden.
  template <typename Parse>
  auto select_first_fallback(const char* key, const SourcedValues& candidates, const Parse& parse) {
    auto selected_value = select_first_valid(key, candidates, parse);
    if (selected_value) origins.back().overridden_values.clear();
    return selected_value;
  }

  std::vector<Problem> problems;
  std::vector<Origin> origins;
};

}  // namespace slicewatch
