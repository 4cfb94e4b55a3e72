#pragma once

#include <optional>
#include <string>

#include "model/accelerator_type.h"
#include "model/selector.h"
#include "model/verdict.h"

namespace slicewatch {

// The attributes of a slice that a filter without a selector tests. Even a large fleet has few distinct classes.
struct SliceClass {
  std::string pod_type;
  std::string topology;                   // empty if unknown
  std::optional<std::string> subcluster;  // "" for no subcluster; nullopt if the hosts' subclusters differ

  auto operator<=>(const SliceClass&) const = default;
};

SliceClass get_slice_class(const Verdict& slice);
// For a host without slice membership, `pod_type` is the accelerator generation.
SliceClass get_slice_class(const Report& host);

// Returns true if `selector` requires the simulated label or a slice name.
bool selects_simulated(const Selector& selector);

struct Filter {
  std::optional<AcceleratorType> type;
  std::optional<std::string> topology;
  std::optional<std::string> subcluster;  // "" matches the hosts that have no subcluster
  Selector selector;

  // Ignores `selector`.
  bool matches(const SliceClass& slice_class) const;
  // A slice matches `subcluster` and `selector` if all its hosts do.
  bool matches(const Verdict& slice) const;
  bool matches(const Report& host) const;

  bool operator==(const Filter&) const = default;
};

}  // namespace slicewatch
