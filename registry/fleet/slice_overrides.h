#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "model/verdict.h"

namespace slicewatch {

// One entry of the [slices] table in registry.toml. Applies to every host of the slice.
struct SliceOverride {
  std::string name;  // as reported by the hosts
  std::string scope;
  std::string alias;
  std::optional<int> host_count;

  bool operator==(const SliceOverride&) const = default;
};

using SliceOverrides = std::map<std::string, SliceOverride, std::less<>>;  // by slice id

// Returns a copy of `report` with the alias and host count of its slice's override, or `report` if there is none.
std::shared_ptr<const Report> apply_slice_override(const std::shared_ptr<const Report>& report,
                                                   const SliceOverrides& overrides);

// Returns the membership of a configured slice without hosts. The shape comes from `last_verdict`, which may be null.
Membership make_expected_membership(const SliceOverride& slice_override, const Verdict* last_verdict);

}  // namespace slicewatch
