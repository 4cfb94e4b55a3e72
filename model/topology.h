#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace slicewatch {

// A grid: the chips of a slice ("2x2x4"), or libtpu's bounds of hosts or of one host's chips ("2,2,1").
struct Topology {
  std::vector<int> axes;

  int size() const;
  std::string to_string() const;
  bool operator==(const Topology&) const = default;
};

// Both functions accept spaces and either letter case, and throw InputError.
Topology parse_topology(std::string_view text);
// Always returns three axes.
Topology parse_bounds(std::string_view text);

}  // namespace slicewatch
