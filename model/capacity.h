#pragma once

#include <map>

#include "model/filter.h"
#include "model/resources.h"

namespace slicewatch {

// Resource totals of the hosts that are not dead, maintained incrementally by adding and removing entire hosts.
class Capacity {
 public:
  struct Amounts {
    int host_count = 0;
    Resources total;  // excludes failed chips
    Resources busy;   // chips only
    Resources reserved;

    Amounts& operator+=(const Amounts& other);
  };
  // Keyed by subcluster and chip model. A host's CPUs and memory count toward the model of its first chip.
  using Groups = std::map<std::pair<std::string, std::string>, Amounts>;

  // A dead host contributes zero amounts, which keeps its group listed.
  void add(const HostView& host) { update_totals(host, 1); }
  void remove(const HostView& host) { update_totals(host, -1); }
  // Ignores `filter.selector`.
  Groups get_groups(const Filter& filter) const;

 private:
  struct Entry {
    Amounts amounts;
    int reference_count = 0;
  };

  // `sign` is 1 to add `host` and -1 to remove it.
  void update_totals(const HostView& host, int sign);

  std::map<std::pair<SliceClass, std::string>, Entry> entries_;
};

}  // namespace slicewatch
