#include "model/filter.h"

namespace slicewatch {
namespace {

// Drops a third axis of 1, so that "4x4x1" equals "4x4".
std::string_view normalize_topology(std::string_view topology) {
  const bool has_unit_axis = std::ranges::count(topology, 'x') == 2 && topology.ends_with("x1");
  return has_unit_axis ? topology.substr(0, topology.size() - 2) : topology;
}

bool matches_shape(const Filter& filter, std::string_view pod_type, std::string_view topology) {
  return (!filter.type || filter.type->matches_pod_type(pod_type)) &&
         (!filter.topology || normalize_topology(*filter.topology) == normalize_topology(topology));
}

bool matches_labels(const Filter& filter, const Labels& labels) {
  return (!filter.subcluster || filter.subcluster == labels.get_subcluster()) && filter.selector.matches(labels);
}

}  // namespace

SliceClass get_slice_class(const Verdict& slice) {
  SliceClass slice_class{.pod_type = slice.shape.pod_type, .topology = slice.shape.topology.value_or("")};
  if (slice.has_one_subcluster)
    slice_class.subcluster = slice.hosts.empty() ? "" : get_subcluster(*slice.hosts.front().report);
  return slice_class;
}

SliceClass get_slice_class(const Report& host) {
  if (!host.slice)
    return {std::string(get_label_value(host.labels, kAcceleratorTypeLabel)), "", std::string(get_subcluster(host))};
  return {host.slice->shape.pod_type, host.slice->shape.topology.value_or(""), std::string(get_subcluster(host))};
}

bool selects_simulated(const Selector& selector) {
  return std::ranges::any_of(selector.get_terms(), [](const Selector::Term& term) {
    return !term.is_negated && (term.key == kSimulatedLabel || (term.key == kSliceNameLabel && !term.values.empty()));
  });
}

bool Filter::matches(const SliceClass& slice_class) const {
  return matches_shape(*this, slice_class.pod_type, slice_class.topology) &&
         (!subcluster || subcluster == slice_class.subcluster);
}

bool Filter::matches(const Verdict& slice) const {
  if (!matches_shape(*this, slice.shape.pod_type, slice.shape.topology.value_or(""))) return false;
  if (slice.hosts.empty() || (!subcluster && selector.empty())) return matches_labels(*this, {});
  return std::ranges::all_of(slice.hosts,
                             [&](const HostView& host) { return matches_labels(*this, host.report->labels); });
}

bool Filter::matches(const Report& host) const {
  return selector.matches(host.labels) && ((!type && !topology && !subcluster) || matches(get_slice_class(host)));
}

}  // namespace slicewatch
