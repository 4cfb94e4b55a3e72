#pragma once

#include <cstddef>
#include <cstdint>

#include "util/text.h"

namespace slicewatch {

inline constexpr std::size_t kMaxMessageBytes = 1024;
inline constexpr int kMaxChipsPerHost = 256;
inline constexpr std::size_t kMaxHoldersPerChip = 8;
inline constexpr std::int64_t kMaxMemoryBytes = std::int64_t{1} << 50;
inline constexpr std::size_t kMaxInfoPerChip = 16;
inline constexpr std::size_t kMaxMarks = 256;
inline constexpr std::size_t kMaxLabels = 256;
inline constexpr std::size_t kMaxProblems = 256;
inline constexpr int kMaxHostsPerSlice = 16'384;
inline constexpr int kMaxChipsPerSlice = kMaxHostsPerSlice * kMaxChipsPerHost;
inline constexpr int kMaxWorkerId = 1'000'000'000;
inline constexpr std::size_t kMaxSelectorTerms = 64;
// Applies to each selector of a reservation or request, and to WorkerSelection::count_values().
inline constexpr std::size_t kMaxSelectorValues = 4096;
inline constexpr int kMaxCpus = 1 << 20;
inline constexpr int kMaxWorkers = 131'072;
// Granting more slices in one step would delay heartbeats.
inline constexpr int kMaxReservedSlices = 16'384;
inline constexpr int kMaxNamedSlices = 1024;
inline constexpr int kMaxSlicesWithWorkerSelectors = 64;
inline constexpr std::size_t kMaxBundles = 10'000;
inline constexpr std::size_t kMaxDistinctBundles = 256;
inline constexpr int kMaxTtlSeconds = 30 * 24 * 3600;
inline constexpr std::size_t kMaxJsonDepth = 32;

}  // namespace slicewatch
