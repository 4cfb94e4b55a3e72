#include "model/label_index.h"

namespace slicewatch {
namespace {

// Divides `sets` recursively: a linear fold would be quadratic for a selector with thousands of values.
SparseBitset compute_union(std::span<const SparseBitset* const> sets) {
  if (sets.size() < 2) return sets.empty() ? SparseBitset() : *sets.front();
  return compute_union(sets.first(sets.size() / 2)) | compute_union(sets.subspan(sets.size() / 2));
}

}  // namespace

void LabelIndex::set_membership(DenseId host, const Labels& labels, bool is_present) {
  ++version_;
  hosts_.set(host, is_present);
  for (const auto& [key, value] : labels) {
    auto key_entry = entries_by_key_.find(key);
    if (key_entry == entries_by_key_.end()) key_entry = entries_by_key_.emplace(key, KeyEntry()).first;
    auto& [hosts_with_key, hosts_by_value] = key_entry->second;
    const auto value_entry = hosts_by_value.try_emplace(std::string(value)).first;
    value_entry->second.set(host, is_present);
    hosts_with_key.set(host, is_present);
    if (value_entry->second.empty()) hosts_by_value.erase(value_entry);
    if (hosts_with_key.empty()) entries_by_key_.erase(key_entry);
  }
}

// Ignores `term.is_negated`.
SparseBitset LabelIndex::find_labelled_hosts(const Selector::Term& term) const {
  const auto key_entry = entries_by_key_.find(term.key);
  if (key_entry == entries_by_key_.end()) return {};
  const auto& [hosts_with_key, hosts_by_value] = key_entry->second;
  if (term.values.empty()) return hosts_with_key;
  std::vector<const SparseBitset*> sets;
  for (const std::string& value : term.values) {
    if (const auto entry = hosts_by_value.find(value); entry != hosts_by_value.end()) sets.push_back(&entry->second);
  }
  return compute_union(sets);
}

SparseBitset LabelIndex::select_hosts(const Selector& selector) const {
  SparseBitset selected = hosts_;
  for (const Selector::Term& term : selector.get_terms()) {
    const SparseBitset labelled = find_labelled_hosts(term);
    if (!term.is_negated || !labelled.empty()) selected = term.is_negated ? selected - labelled : selected & labelled;
  }
  return selected;
}

}  // namespace slicewatch
