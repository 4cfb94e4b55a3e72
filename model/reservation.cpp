#include "model/reservation.h"

#include <ranges>

#include "model/limits.h"

namespace slicewatch {
namespace {

// Returns the fault text if a host or the shape of `held` has changed since the grant.
std::expected<void, std::string> check_slice_unchanged(const HeldSlice& held, const Verdict* current,
                                                       std::span<const std::string> key_tags) {
  for (std::size_t worker_id = 0; worker_id < held.hosts.size(); ++worker_id) {
    const HeldHost& host = held.hosts[worker_id];
    const auto make_fault = [&](std::string_view description) {
      return std::unexpected(fmt::format("worker {} ({}) {}", worker_id, host.hostname, description));
    };
    const Report* report =
        current && worker_id < current->hosts.size() ? current->hosts[worker_id].report.get() : nullptr;
    if (key_tags[worker_id].empty()) return make_fault("was forgotten");
    if (key_tags[worker_id] != host.key_tag) return make_fault("was replaced by a host with the same id");
    if (!report || report->host_id != host.host_id) return make_fault("was replaced, or has left its position");
    if (get_host_address(*report) != host.address) return make_fault("has another address");
  }
  if (current == nullptr || current->shape != held.shape) return std::unexpected("the slice has another shape");
  return {};
}

}  // namespace

void SliceRequirements::validate() const {
  if (!filter.type && names.empty()) throw InputError("specify a type or the names of the slices");
  if (!names.empty() && std::ssize(names) != slice_count)
    throw InputError("slices is {}, but names lists {}", slice_count, format_count(names.size(), "slice"));
  if (std::set(std::from_range, names).size() != names.size()) throw InputError("names lists the same slice twice");
  if (worker_selectors.size() % slice_count != 0)
    throw InputError("{} cannot be divided evenly among {}: specify one per worker",
                     format_count(worker_selectors.size(), "worker selector"), format_count(slice_count, "slice"));
  if (!worker_selectors.empty() && slice_count > kMaxSlicesWithWorkerSelectors)
    throw InputError("with worker selectors, a reservation has at most {} slices", kMaxSlicesWithWorkerSelectors);
  const std::string subcluster = filter.subcluster.value_or("");
  check_within_subcluster(filter.selector, subcluster);
  for (const Selector& selector : worker_selectors) check_within_subcluster(selector, subcluster);
}

std::expected<void, std::string> SliceRequirements::validate_layout(int host_count, int host_chip_count) const {
  if (chips_per_worker && (host_chip_count == 0 || host_chip_count % *chips_per_worker != 0))
    return std::unexpected(fmt::format("chips_per_worker is {}, which does not divide {} chips per host",
                                       *chips_per_worker, host_chip_count));
  const auto worker_count = std::int64_t{slice_count} * host_count * get_workers_per_host(host_chip_count);
  if (worker_count > kMaxWorkers)
    return std::unexpected(fmt::format("{} workers are over the limit of {}", worker_count, kMaxWorkers));
  if (!worker_selectors.empty() && std::ssize(worker_selectors) != worker_count)
    return std::unexpected(fmt::format("{} for {}: specify one per worker",
                                       format_count(worker_selectors.size(), "worker selector"),
                                       format_count(worker_count, "worker")));
  return {};
}

std::span<const Selector> SliceRequirements::get_worker_selectors(std::size_t slice_index) const {
  const std::size_t workers_per_slice = worker_selectors.size() / slice_count;
  return std::span(worker_selectors).subspan(slice_index * workers_per_slice, workers_per_slice);
}

std::size_t SliceRequirements::estimate_bytes() const {
  // A demand response repeats the selectors for each name.
  std::size_t byte_count =
      filter.selector.merge_common_terms(worker_selectors).estimate_bytes() * std::max<std::size_t>(1, names.size());
  for (const std::string& name : names) byte_count += sizeof(std::string) + name.size();
  for (const Selector& selector : std::set(std::from_range, worker_selectors)) byte_count += selector.estimate_bytes();
  return byte_count + (worker_selectors.size() * sizeof(Selector));
}

std::string SliceRequirements::to_string() const {
  std::string text =
      filter.type ? fmt::format("{} {}", slice_count, filter.type->to_string()) : format_count(slice_count, "slice");
  if (filter.topology) text += " " + *filter.topology;
  if (chips_per_host) text += fmt::format(" with {} per host", format_count(*chips_per_host, "chip"));
  if (!names.empty()) text += " named " + format_truncated_list(names);
  if (filter.subcluster && !filter.subcluster->empty()) text += " in the subcluster " + *filter.subcluster;
  if (!filter.selector.empty()) text += " matching " + truncate_text(filter.selector.to_string(), kMaxMessageBytes);
  return text;
}

SliceCondition evaluate_held_slice(const HeldSlice& held, const Verdict* current,
                                   std::span<const std::string> key_tags) {
  SliceCondition condition{held.id, held.name, check_slice_unchanged(held, current, key_tags).error_or("")};
  if (current == nullptr) return condition;
  condition.id = current->id;
  condition.name = current->name;
  // A silent host is not a fault: after a registry restart, every host is silent.
  if (condition.fault.empty() && current->state == SliceState::kBroken)
    condition.fault = current->reasons.front().message;
  condition.was_announced = !condition.fault.empty() && current->has_notice();
  if (const Reason* notice = current->find_first_reason(SliceState::kDraining)) condition.notice = notice->message;
  return condition;
}

ReservationState ReservationView::get_state() const {
  if (conditions.empty()) return ReservationState::kQueued;
  const bool has_no_fault = std::ranges::all_of(conditions, std::ranges::empty, &SliceCondition::fault);
  return has_no_fault ? ReservationState::kHeld : ReservationState::kDegraded;
}

std::string ReservationView::get_version() const {
  std::string text = fmt::format("{} {}", reservation->arrival, reservation->fence);
  for (const SliceCondition& slice : conditions) text += fmt::format("\n{}\n{}", slice.fault, slice.notice);
  return compute_fingerprint(text);
}

std::string get_host_address(const Report& host) {
  return host.address.empty() ? to_label_value(host.hostname) : host.address;
}

void check_within_subcluster(const Selector& selector, std::string_view subcluster) {
  const auto is_subcluster_term = [](const Selector::Term& term) { return term.key == kSubclusterLabel; };
  const Selector subcluster_terms({std::from_range, selector.get_terms() | std::views::filter(is_subcluster_term)});
  if (subcluster_terms.empty()) return;
  const auto values = subcluster_terms.get_required_values(kSubclusterLabel);
  const Labels labels = subcluster.empty() ? Labels() : Labels{{kSubclusterLabel, subcluster}};
  if (subcluster_terms.matches(labels) && std::ranges::count(values, subcluster) == std::ssize(values)) return;
  throw InputError("the selector {} conflicts with {}: specify the subcluster separately from the selector",
                   quote_text(subcluster_terms.to_string()),
                   subcluster.empty() ? "a request without a subcluster" : "the subcluster " + quote_text(subcluster));
}

}  // namespace slicewatch
