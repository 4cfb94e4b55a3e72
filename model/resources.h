#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "model/report.h"

namespace slicewatch {

enum class Resource : std::uint8_t { kCpus, kMemory, kTpus, kGpus, kNpus };
constexpr auto get_enum_names(Resource /*tag*/) {
  return make_string_array("cpus", "memory_bytes", "tpus", "gpus", "npus");
}
inline constexpr std::array kResources{Resource::kCpus, Resource::kMemory, Resource::kTpus, Resource::kGpus,
                                       Resource::kNpus};
inline constexpr std::span kChipResources = std::span(kResources).last<3>();
inline constexpr std::int64_t kMilliCpus = 1000;
inline constexpr std::int64_t kGibibyte = std::int64_t{1} << 30;

constexpr Resource get_chip_resource(ChipKind kind) { return kChipResources[static_cast<std::size_t>(kind)]; }

// An amount of each resource. CPUs are counted in thousandths.
class Resources {
 public:
  // Parses "gpus=1,cpus=0.5,memory=16GiB". `parse` and both overloads of `set` throw InputError.
  static Resources parse(std::string_view text);
  void set(std::string_view name, std::string_view amount);
  // `amount` is in CPUs (not thousandths), bytes or chips.
  void set(Resource resource, double amount);
  // Returns the CPUs and memory of `host`, and its chips whose health is kOk.
  static Resources from_report(const Report& host);

  std::int64_t& operator[](Resource resource) { return amounts_.at(static_cast<std::size_t>(resource)); }
  std::int64_t operator[](Resource resource) const { return amounts_.at(static_cast<std::size_t>(resource)); }
  Resources& operator+=(const Resources& other);
  Resources& operator-=(const Resources& other);
  friend Resources operator-(Resources a, const Resources& b) { return a -= b; }

  bool can_satisfy(const Resources& required) const;
  bool empty() const { return *this == Resources(); }
  bool has_chips() const { return *this != exclude_chips(); }
  Resources exclude_chips() const;
  // Returns one of `share_count` equal shares, rounded down to integral CPUs, bytes and chips.
  Resources divide_evenly(std::int64_t share_count) const;
  // Uses the format of `parse`, with memory rounded for display.
  std::string to_string() const;

  auto operator<=>(const Resources&) const = default;

 private:
  std::array<std::int64_t, kResources.size()> amounts_{};
};

}  // namespace slicewatch
