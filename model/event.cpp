#include "model/event.h"

namespace slicewatch {
namespace {

constexpr std::size_t kMaxFaultyHosts = 16;

// Omits changes between busy and idle: they occur on every host of every job, and the slice has an event for them.
std::vector<std::string> list_chip_differences(const Report& before, const Report& after) {
  std::vector<std::string> differences;
  for (const Chip& chip : before.chips) {
    if (!std::ranges::contains(after.chips, chip.id, &Chip::id))
      differences.push_back(fmt::format("chip {} is missing", chip.id));
  }
  for (const Chip& chip : after.chips) {
    const auto old_chip = std::ranges::find(before.chips, chip.id, &Chip::id);
    if (old_chip == before.chips.end()) {
      differences.push_back(fmt::format("chip {} was added", chip.id));
    } else if (old_chip->health != chip.health) {
      differences.push_back(fmt::format("the health of chip {} is {}{}{}", chip.id, to_string(chip.health),
                                        chip.detail.empty() ? "" : ": ", chip.detail));
    }
  }
  return differences;
}

std::vector<std::string> list_report_differences(const Report& before, const Report& after) {
  std::vector<std::string> differences = list_chip_differences(before, after);
  if (before.maintenance != after.maintenance)
    differences.push_back(fmt::format("maintenance is {}", to_string(after.maintenance)));
  if (const auto& slice = after.slice; before.slice != slice)
    differences.push_back(
        slice ? fmt::format("it reports slice {}, a {}", slice->get_display_name(), slice->shape.to_string())
              : "it is in no slice");
  if (before.address != after.address) differences.push_back("its address is " + quote_text(after.address));
  if (before.hostname != after.hostname) differences.push_back("its name was " + quote_text(before.hostname));
  if (before.cpu_count != after.cpu_count || before.memory_bytes != after.memory_bytes)
    differences.emplace_back("its CPUs or memory changed");
  if (before.labels != after.labels) differences.emplace_back("its labels changed");
  if (before.marks != after.marks)
    differences.push_back(after.marks.empty() ? "it has no marks" : "it is " + after.marks.back().to_string());
  for (const Problem& problem : after.problems) {
    if (!std::ranges::contains(before.problems, problem.code, &Problem::code)) differences.push_back(problem.message);
  }
  for (const Problem& problem : before.problems) {
    if (!std::ranges::contains(after.problems, problem.code, &Problem::code))
      differences.push_back(problem.code + " is resolved");
  }
  return differences;
}

std::string describe_host_state(const HostView& host) {
  if (host.state == HostState::kAlive) return "heartbeats resumed";
  return host.report->maintenance == Maintenance::kPreempted ? "no heartbeat after a preemption notice"
                                                             : "no heartbeat";
}

// Returns the first reason that `after` has and `before` lacks, or null. Ignores removed reasons, as every host that
// joins a slice would otherwise cause an event, and changes in the set of busy hosts, which occur with every job.
const Reason* find_first_new_reason(const Verdict& before, const Verdict& after) {
  const auto get_key = [](const Reason& reason) {
    const bool is_about_chip_use = reason.code > ReasonCode::kReserved;
    const std::string_view subject = reason.code == ReasonCode::kReserved ? reason.message : reason.host_id;
    return std::tuple(reason.code, is_about_chip_use ? std::nullopt : reason.worker_id,
                      is_about_chip_use ? "" : subject);
  };
  for (const Reason& reason : after.reasons) {
    if (!std::ranges::binary_search(before.reasons, get_key(reason), {}, get_key)) return &reason;
  }
  return nullptr;
}

// Returns the ids of the hosts that a reason for kBroken names, or that are in `previous` but not in `slice`.
std::set<std::string_view> find_faulty_host_ids(const Verdict& slice, const Verdict& previous) {
  std::set<std::string_view> host_ids;
  for (const HostView& host : previous.hosts) host_ids.insert(host.report->host_id);
  for (const HostView& host : slice.hosts) host_ids.erase(host.report->host_id);
  for (const Reason& reason : slice.reasons) {
    if (get_caused_state(reason.code) == SliceState::kBroken) host_ids.insert(reason.host_id);
  }
  return host_ids;
}

// Excludes hosts that announced their preemption or imminent maintenance.
std::vector<EntityRef> find_newly_faulty_hosts(const Verdict& before, const Verdict& after) {
  std::vector<EntityRef> faulty_hosts;
  if (after.state != SliceState::kBroken) return faulty_hosts;
  auto host_ids = find_faulty_host_ids(after, before);
  for (const auto id : find_faulty_host_ids(before, before)) host_ids.erase(id);
  for (const Verdict* slice : {&after, &before}) {
    for (const HostView& host : slice->hosts) {
      const Report& report = *host.report;
      if (host_ids.erase(report.host_id) > 0 && report.maintenance < Maintenance::kImminent &&
          faulty_hosts.size() < kMaxFaultyHosts)
        faulty_hosts.push_back({report.host_id, report.hostname});
    }
  }
  return faulty_hosts;
}

}  // namespace

bool EventFilter::matches(const Event& event) const {
  const auto is_host = [&](const EntityRef& entity) { return entity.matches(host); };
  return (types.empty() || std::ranges::contains(types, to_string(event.kind)) ||
          std::ranges::contains(types, event.get_type())) &&
         (slice.empty() || event.slice.matches(slice)) &&
         (host.empty() ||
          ((event.kind == EventKind::kHost || event.kind == EventKind::kCordon) && is_host(event.subject)) ||
          std::ranges::any_of(event.faulty_hosts, is_host)) &&
         (reservation.empty() || (event.kind == EventKind::kReservation && event.subject.id == reservation));
}

std::string parse_event_type(std::string_view text) {
  static const std::vector<std::string_view> kTypes = split(
      "host host_added host_alive host_silent host_dead host_changed host_rebound host_forgotten "
      "slice slice_broken slice_uncertain slice_draining slice_in_use slice_ready slice_forgotten "
      "reservation reservation_queued reservation_held reservation_degraded reservation_swapped reservation_released "
      "reservation_lapsed cordon cordon_set cordon_lifted registry registry_started registry_excused",
      ' ');
  if (std::ranges::contains(kTypes, text)) return std::string(text);
  const auto suffix_match = std::ranges::find_if(kTypes, [&](std::string_view type) { return type.ends_with(text); });
  throw InputError("{} is not an event type; the nearest is \"{}\"", quote_text(text),
                   suffix_match == kTypes.end() ? find_closest_match(text, kTypes) : *suffix_match);
}

std::optional<Event> make_change_event(const HostView& before, const HostView& after) {
  const Report& host = after.report ? *after.report : *before.report;
  Event event{EventKind::kHost};
  if (!before.report) {
    event.action = "added";
    event.message = fmt::format("it has {}", format_count(host.chips.size(), "chip"));
  } else if (!after.report) {
    event.action = "forgotten";
    event.message = fmt::format("it was {}", to_string(before.state));
  } else {
    auto differences =
        before.report == after.report ? std::vector<std::string>() : list_report_differences(*before.report, host);
    if (before.state != after.state) differences.insert(differences.begin(), describe_host_state(after));
    if (differences.empty()) return std::nullopt;
    event.action = before.state == after.state ? "changed" : to_string(after.state);
    event.message = format_truncated_list(differences, 3);
  }
  event.subject = {host.host_id, host.hostname};
  // If the host changed slices, the event belongs to the previous slice.
  const auto& slice = before.report && before.report->slice ? before.report->slice : host.slice;
  if (slice) event.slice = {make_slice_id(*slice), slice->get_display_name()};
  return event;
}

std::optional<Event> make_change_event(const Verdict* before, const Verdict* after) {
  if (after == nullptr) {
    if (before == nullptr) return std::nullopt;
    return Event{EventKind::kSlice, "forgotten", {}, "it has no hosts", {before->id, before->name}, {}, before->state};
  }
  Event event{
      EventKind::kSlice, std::string(to_string(after->state)), {}, after->format_summary(), {after->id, after->name}};
  if (before != nullptr) event.previous_state = before->state;
  if (event.previous_state == after->state) {
    const Reason* new_reason = find_first_new_reason(*before, *after);
    if (new_reason == nullptr && before->name == after->name) return std::nullopt;
    event.message = new_reason == nullptr ? "its name was " + quote_text(before->name) : new_reason->message;
    // The message must name the cause of the state, even if the new reason is a cordon or a running job.
    if (!after->reasons.empty() && (new_reason == nullptr || get_caused_state(new_reason->code) != after->state))
      event.message = fmt::format("{}; also, {}", after->reasons.front().message, event.message);
  }
  event.faulty_hosts =
      before == nullptr ? find_newly_faulty_hosts({}, *after) : find_newly_faulty_hosts(*before, *after);
  return event;
}

}  // namespace slicewatch
