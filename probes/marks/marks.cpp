#include "probes/marks/marks.h"

#include <sys/stat.h>

#include <cerrno>

#include <algorithm>

#include "model/limits.h"
#include "os/clock.h"
#include "os/settings_file.h"
#include "util/time.h"

namespace slicewatch {
namespace {

// Shell redirection creates an empty file before it writes the content.
constexpr Millis kEmptyFileGracePeriod{1000};
constexpr Millis kMinClockStep{500};

bool is_temporary_file(std::string_view name) {
  return name.starts_with('.') || std::ranges::any_of(make_string_array("~", ".tmp", ".new", ".swp", ".bak"),
                                                      [&](auto suffix) { return name.ends_with(suffix); });
}

Millis get_clock_offset(Time now, WallTime wall_time) { return wall_time.time_since_epoch() - now.time_since_epoch(); }

struct MarkFields {
  Mark mark;
  std::string chip;
  WallTime expiry_time = WallTime::max();  // set if `expires` is a time
  Millis lifetime = Millis::max();         // set if `expires` is a duration
};

// Throws an InputError that names the file and the line.
MarkFields parse_mark_file(const Path& path) {
  MarkFields fields;
  std::optional<MarkState> state;
  const auto set_expiry = [&](std::string_view text) {
    if (text.contains(':')) {
      fields.expiry_time = parse_rfc3339(std::string(text));
    } else {
      fields.lifetime = parse_duration(text);
    }
  };
  apply_settings_file(
      {{"state", [&](std::string_view text) { state = parse_enum<MarkState>(to_lower(text)); }},
       {"chip", make_setter(fields.chip, parse_name)},
       {"reason", [&](std::string_view text) { fields.mark.reason = escape_and_truncate(text, kMaxNameBytes); }},
       {"expires", set_expiry}},
      path);
  if (!state)
    throw InputError(R"({}: state is missing: write state = "failed", "busy", "cordoned" or "repaired")",
                     path.string());
  fields.mark.state = *state;
  fields.mark.source =
      escape_and_truncate((path.extension() == ".toml" ? path.stem() : path.filename()).string(), kMaxNameBytes);
  return fields;
}

}  // namespace

MarkTimestamp MarkProbe::compute_timestamp(const Path& path, WallTime modified_time, const Scan& scan) const {
  const std::int64_t modified_ms = modified_time.time_since_epoch().count();
  if (const auto existing = state_.find(path); existing != state_.end() && existing->second.modified_ms == modified_ms)
    return existing->second;
  const bool has_clock_stepped =
      clock_offset_ && std::chrono::abs(get_clock_offset(scan.now, scan.wall_time) - *clock_offset_) > kMinClockStep;
  const Millis age = has_clock_stepped ? Millis(0) : std::max(Millis(0), scan.wall_time - modified_time);
  return {.modified_ms = modified_ms,
          .written_ms = (scan.now - age).time_since_epoch().count(),
          .was_observed = clock_offset_.has_value(),
          .was_in_future = !clock_offset_ && modified_time > scan.wall_time};
}

std::optional<MarkFile> MarkProbe::read_mark(const Path& path, Scan& scan) const {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT) return std::nullopt;
    throw InputError("cannot read {}: {}", path.string(), get_errno_message());
  }
  if (!S_ISREG(status.st_mode)) throw InputError("{} is not a file", path.string());
  const WallTime modified_time(std::chrono::seconds(status.st_mtim.tv_sec) +
                               Millis(status.st_mtim.tv_nsec / 1'000'000));
  const MarkTimestamp& timestamp = scan.timestamps[path] = compute_timestamp(path, modified_time, scan);
  const Millis age = scan.now - Time(Millis(timestamp.written_ms));
  if (status.st_size == 0 && age < kEmptyFileGracePeriod) {
    const auto previous_file = std::ranges::find(facts_.files, path.native(), &MarkFile::path);
    return previous_file == facts_.files.end() ? std::nullopt : std::optional(*previous_file);
  }

  MarkFields fields;
  try {
    fields = parse_mark_file(path);
  } catch (const InputError&) {
    // The file was removed after the stat call.
    if (std::error_code error; !std::filesystem::exists(path, error) && !error) return std::nullopt;
    throw;
  }
  // The age of a file that existed before the first scan is based on a wall time that may have been corrected since.
  const Millis min_age = timestamp.was_observed ? age : std::min(age, scan.wall_time - modified_time);
  if (scan.wall_time >= fields.expiry_time || min_age >= fields.lifetime) return std::nullopt;
  return MarkFile{std::move(fields.mark), std::move(fields.chip),
                  timestamp.was_in_future ? Time::min() : Time(Millis(timestamp.written_ms)), path};
}

void MarkProbe::read(const Input& directories, const Publish& publish) {
  publish(scan_directories(directories, get_monotonic_time(), get_wall_time()));
}

const MarkFacts& MarkProbe::scan_directories(const std::vector<Path>& directories, Time now, WallTime wall_time) {
  Scan scan{now, wall_time};
  MarkFacts facts;
  for (const Path& directory : directories) {
    auto names = try_list_directory(directory);
    if (!names) {
      if (errno != ENOENT)
        facts.errors.push_back(fmt::format("cannot read {}: {}", directory.string(), get_errno_message()));
      continue;
    }
    std::erase_if(*names, is_temporary_file);
    std::ranges::sort(*names);
    for (const std::string& name : *names) {
      if (facts.files.size() + facts.errors.size() >= kMaxMarks) {
        facts.errors.push_back(fmt::format("{} has more than {} marks", directory.string(), kMaxMarks));
        break;
      }
      try {
        if (auto file = read_mark(directory / name, scan)) facts.files.push_back(std::move(*file));
      } catch (const InputError& error) {
        facts.errors.emplace_back(error.what());
      }
    }
  }
  state_ = std::move(scan.timestamps);
  clock_offset_ = get_clock_offset(now, wall_time);
  return facts_ = std::move(facts);
}

}  // namespace slicewatch
