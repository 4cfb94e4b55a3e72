#include "model/report.h"

namespace slicewatch {

std::string Holder::to_string() const { return fmt::format("{} (pid {})", name.empty() ? "a process" : name, pid); }

std::string SliceShape::to_string() const {
  return fmt::format("{}{} on {} of {}{}", pod_type, topology ? " " + *topology : "", format_count(host_count, "host"),
                     format_count(chips_per_host, "chip"), is_ranked || host_count == 1 ? "" : ", unranked");
}

std::string Mark::to_string() const {
  return fmt::format("marked {} by {}{}{}", slicewatch::to_string(state), source, reason.empty() ? "" : ": ", reason);
}

std::string make_slice_id_prefix(std::string_view name) { return to_label_value(name) + '@'; }

std::string make_slice_id(const Membership& slice) {
  return make_slice_id_prefix(slice.name) +
         compute_fingerprint(fmt::format("{}:{}{}", slice.scope.size(), slice.scope, slice.name));
}

void add_slice_labels(Report& report) {
  if (!report.slice) return;
  const Membership& slice = *report.slice;
  const auto replace_label = [&](const char* key, std::string_view value) {
    report.labels.erase(key);
    if (!value.empty()) report.labels.set(key, to_label_value(value));
  };
  replace_label(kSliceNameLabel, slice.get_display_name());
  replace_label(kPodTypeLabel, slice.shape.pod_type);
  replace_label(kTopologyLabel, slice.shape.topology.value_or(""));
  replace_label(kWorkerIdLabel, slice.worker_id ? std::to_string(*slice.worker_id) : "");
}

}  // namespace slicewatch
