#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/report.h"

namespace slicewatch {

struct HolderFacts {
  std::map<std::string, std::vector<Holder>, std::less<>> by_node;  // has an entry for each scanned device node
  // If either field is set, a node without holders may still be in use.
  std::optional<Holder> unreadable_process;  // the first process that is hidden or whose descriptors are unreadable
  bool is_in_container = false;              // processes outside this container are not visible

  bool operator==(const HolderFacts&) const = default;
};

}  // namespace slicewatch
