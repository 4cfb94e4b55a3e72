#pragma once

#include <string>
#include <unordered_map>

#include "model/selector.h"
#include "util/sparse_bitset.h"

namespace slicewatch {

// An inverted index from labels to hosts, which evaluates a selector without reading any host.
class LabelIndex {
 public:
  void add_host(DenseId host, const Labels& labels) { set_membership(host, labels, true); }
  // `labels` must equal the labels that were passed to `add_host`.
  void remove_host(DenseId host, const Labels& labels) { set_membership(host, labels, false); }

  SparseBitset select_hosts(const Selector& selector) const;
  // Increases with every call of `add_host` or `remove_host`.
  std::uint64_t get_version() const { return version_; }

 private:
  struct KeyEntry {
    SparseBitset hosts;
    std::unordered_map<std::string, SparseBitset> hosts_by_value;
  };
  struct StringHash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
  };

  void set_membership(DenseId host, const Labels& labels, bool is_present);
  SparseBitset find_labelled_hosts(const Selector::Term& term) const;

  SparseBitset hosts_;
  std::unordered_map<std::string, KeyEntry, StringHash, std::equal_to<>> entries_by_key_;
  std::uint64_t version_ = 0;
};

}  // namespace slicewatch
