#include "agent/feature_file.h"

#include <thread>

#include "os/clock.h"
#include "os/log.h"
#include "util/time.h"

namespace slicewatch {
namespace {

constexpr std::chrono::minutes kFeatureLifetime{3};
// NFD ignores a larger file.
constexpr std::size_t kMaxFeatureFileBytes = 65'536;

}  // namespace

std::string format_feature_file(const Report& report, WallTime now) {
  const bool is_healthy =
      std::ranges::all_of(report.chips, [](const Chip& chip) { return chip.health == Health::kOk; }) &&
      (report.slice ? std::ssize(report.chips) >= report.slice->shape.chips_per_host : report.chips.empty());
  std::string text =
      fmt::format("# +expiry-time={}\nslicewatch/healthy={}\n", format_rfc3339(now + kFeatureLifetime), is_healthy);
  // Uses the suffix of the slice id: names are not unique, and truncating a long id would remove its unique part.
  if (report.slice)
    text += fmt::format("slicewatch/slice-id={}\n", get_last_segment(make_slice_id(*report.slice), '@'));
  for (const bool is_built_in : {true, false}) {
    for (const auto& [key, value] : report.labels) {
      if (key.starts_with("slicewatch/") != is_built_in || key == "slicewatch/healthy" || key == "slicewatch/slice-id")
        continue;
      const std::string line = fmt::format("{}{}={}\n", key.contains('/') ? "" : "user.slicewatch/", key, value);
      if (text.size() + line.size() <= kMaxFeatureFileBytes) text += line;
    }
  }
  return text;
}

void start_feature_file_writer(std::shared_ptr<FactStore> fact_store, Path file) {
  std::thread([store = std::move(fact_store), path = std::move(file)] {
    std::string last_error;
    for (SharedAssessment assessment;;) {
      assessment = store->wait_for_assessment(assessment, kFeatureLifetime / 3);
      try {
        if (assessment) write_public_file(path, format_feature_file(assessment->report, get_wall_time()));
        last_error.clear();
      } catch (const std::system_error& error) {
        if (std::exchange(last_error, error.what()) != error.what()) log_warning("nfd_file: {}", last_error);
      }
    }
  }).detach();
}

}  // namespace slicewatch
