#include "model/verdict.h"

#include <ranges>

#include "model/accelerator_type.h"
#include "model/slice_members.h"

namespace slicewatch {
namespace {

std::string describe_chips(const std::vector<const Chip*>& chips) {
  const auto describe_chip = [](const Chip* chip) {
    return chip->detail.empty() ? chip->id : fmt::format("{} ({})", chip->id, chip->detail);
  };
  return format_truncated_list({std::from_range, chips | std::views::transform(describe_chip)}, 2);
}

std::string describe_holders(const std::vector<const Chip*>& chips) {
  std::set<Holder> holders;
  for (const Chip* chip : chips) holders.insert_range(chip->holders);
  if (holders.empty()) return "";
  return " by " + format_truncated_list({std::from_range, holders | std::views::transform(&Holder::to_string)});
}

std::string describe_cordon(const Cordon& cordon) {
  return fmt::format("is cordoned by {}{}{}", cordon.created_by, cordon.reason.empty() ? "" : ": ", cordon.reason);
}

// Collects every reason that applies to one slice.
class ReasonCollector {
 public:
  ReasonCollector(const SliceMembers& members, Time now)
      : members_(members), now_(now), count_only_tpus_(parse_accelerator_type(members.shape.pod_type).is_tpu()) {}

  std::vector<Reason> collect_reasons(const Cordon* cordon) && {
    for (const HostView& host : members_.hosts) check_host(host);
    members_.shape.is_ranked ? check_positions() : check_host_count();
    if (cordon != nullptr)
      add_reason(ReasonCode::kCordoned, std::nullopt, "the slice " + describe_cordon(*cordon)).since = cordon->since;
    check_assignments();
    std::ranges::sort(reasons_, {}, &Reason::get_key);
    return std::move(reasons_);
  }

 private:
  void check_host(const HostView& host) {
    const Maintenance maintenance = host.report->maintenance;
    if (host.state == HostState::kDead) {
      // The remainder of a dead host's report is stale.
      const std::string_view suffix = maintenance == Maintenance::kPreempted ? " after a preemption notice" : "";
      add_host_reason(ReasonCode::kDeadHost, host, "is dead{}", suffix).since = host.last_heartbeat_time;
      return;
    }
    if (host.state == HostState::kSilent)
      add_host_reason(ReasonCode::kSilentHost, host, "is silent").since = host.last_heartbeat_time;
    if (const SliceShape& shape = host.get_membership().shape; !is_compatible_shape(shape, members_.shape))
      add_host_reason(ReasonCode::kShapeMismatch, host, "reports {}, but the slice is {}", shape.to_string(),
                      members_.shape.to_string());
    if (maintenance == Maintenance::kImminent)
      add_host_reason(ReasonCode::kMaintenance, host, "is about to go into maintenance");
    if (maintenance == Maintenance::kPreempted) add_host_reason(ReasonCode::kMaintenance, host, "is being preempted");
    if (const Cordon* cordon = host.assignment ? host.assignment->cordon.get() : nullptr) {
      add_host_reason(ReasonCode::kCordoned, host, "{}", describe_cordon(*cordon)).since = cordon->since;
    } else {
      add_mark_reason(ReasonCode::kCordoned, host, MarkState::kCordoned);
    }
    check_chips(host);
  }

  // Returns false if `host` has no mark with `state`.
  bool add_mark_reason(ReasonCode code, const HostView& host, MarkState state) {
    const auto mark = std::ranges::find(host.report->marks, state, &Mark::state);
    if (mark == host.report->marks.end()) return false;
    add_host_reason(code, host, "is {}", mark->to_string());
    return true;
  }

  void check_chips(const HostView& host) {
    int present_count = 0;
    std::vector<const Chip*> failed_chips;
    std::vector<const Chip*> unknown_health_chips;
    std::vector<const Chip*> busy_chips;
    std::size_t unknown_use_count = 0;
    for (const Chip& chip : host.report->chips) {
      if (count_only_tpus_ && chip.kind != ChipKind::kTpu) continue;
      ++present_count;
      if (chip.health == Health::kFailed) failed_chips.push_back(&chip);
      if (chip.health == Health::kUnknown) unknown_health_chips.push_back(&chip);
      if (chip.use == ChipUse::kBusy) busy_chips.push_back(&chip);
      if (chip.use == ChipUse::kUnknown) ++unknown_use_count;
    }
    if (const Membership& slice = host.get_membership(); present_count < slice.shape.chips_per_host)
      add_host_reason(ReasonCode::kMissingChips, host, "has {} of {}{}", present_count,
                      format_count(slice.shape.chips_per_host, "chip"),
                      slice.is_inferred ? " (the highest count seen on this host)" : "");
    if (!add_mark_reason(ReasonCode::kFailedChip, host, MarkState::kFailed) && !failed_chips.empty())
      add_host_reason(ReasonCode::kFailedChip, host, "has {}: {}", format_count(failed_chips.size(), "failed chip"),
                      describe_chips(failed_chips));
    if (!unknown_health_chips.empty())
      add_host_reason(ReasonCode::kUnknownHealth, host, "has {} of unknown health: {}",
                      format_count(unknown_health_chips.size(), "chip"), describe_chips(unknown_health_chips));
    if (!add_mark_reason(ReasonCode::kBusy, host, MarkState::kBusy) && !busy_chips.empty())
      add_host_reason(ReasonCode::kBusy, host, "has {} held{}", format_count(busy_chips.size(), "chip"),
                      describe_holders(busy_chips));
    if (unknown_use_count > 0)
      add_host_reason(ReasonCode::kUnknownUse, host, "has {} that may be in use",
                      format_count(unknown_use_count, "chip"));
  }

  // Adds at most one reason, regardless of how many hosts are assigned.
  void check_assignments() {
    std::set<std::string> descriptions;
    Time since = now_;
    for (const HostView& host : members_.hosts) {
      if (!host.assignment) continue;
      if (!host.assignment->requester.empty())
        descriptions.insert("has chips allocated to " + host.assignment->requester);
      if (host.assignment->reservation.empty()) continue;
      descriptions.insert("is reserved by " + host.assignment->reservation);
      since = std::min(since, host.assignment->reserved_since);
    }
    if (descriptions.empty()) return;
    const std::string message = "the slice " + format_truncated_list({std::from_range, descriptions}, 2);
    add_reason(ReasonCode::kReserved, std::nullopt, message).since = since;
  }

  void check_positions() {
    const int host_count = members_.shape.host_count;
    std::vector<std::vector<const HostView*>> hosts_by_position(host_count);
    for (const HostView& host : members_.hosts) {
      const auto position = host.get_position();
      if (position && *position < host_count) {
        hosts_by_position[*position].push_back(&host);
      } else if (host.state != HostState::kDead) {
        add_host_reason(ReasonCode::kUnexpectedWorker, host, "{}",
                        position ? fmt::format("is outside the slice, whose last worker is {}", host_count - 1)
                                 : "has no worker id");
      }
    }
    for (int position = 0; position < host_count; ++position) {
      if (hosts_by_position[position].empty())
        add_reason(ReasonCode::kMissingWorker, position, fmt::format("worker {} is missing", position));
      if (hosts_by_position[position].size() < 2) continue;
      std::vector<std::string> names;
      for (const HostView* host : hosts_by_position[position]) names.push_back(host->report->hostname);
      add_reason(
          ReasonCode::kDuplicateWorker, position,
          fmt::format("worker {} is claimed by {} hosts: {}", position, names.size(), format_truncated_list(names)));
    }
  }

  void check_host_count() {
    const int expected_count = members_.shape.host_count;
    const auto present_count = static_cast<int>(members_.hosts.size());
    if (const int missing_count = expected_count - present_count; missing_count > 0) {
      add_reason(
          ReasonCode::kMissingWorker, std::nullopt,
          fmt::format("{} of {} hosts {} missing", missing_count, expected_count, missing_count == 1 ? "is" : "are"));
    } else if (present_count > expected_count) {
      add_reason(ReasonCode::kUnexpectedWorker, std::nullopt,
                 fmt::format("{} hosts claim a slice of {}", present_count, expected_count));
    }
  }

  Reason& add_reason(ReasonCode code, std::optional<int> position, std::string message) {
    return reasons_.emplace_back(
        Reason{.code = code, .worker_id = position, .message = std::move(message), .since = now_});
  }

  template <typename... Args>
  Reason& add_host_reason(ReasonCode code, const HostView& host, fmt::format_string<Args...> format, Args&&... args) {
    const auto position = host.get_position();
    const std::string& name = host.report->hostname;
    const std::string subject = position ? fmt::format("worker {} ({}) ", *position, name) : "host " + name + ' ';
    Reason& reason = add_reason(code, position, subject + fmt::format(format, std::forward<Args>(args)...));
    reason.host_id = host.report->host_id;
    return reason;
  }

  const SliceMembers& members_;
  Time now_;
  bool count_only_tpus_;
  std::vector<Reason> reasons_;
};

void copy_since_times(Verdict& verdict, const Verdict& previous) {
  if (verdict.state == previous.state) verdict.since = previous.since;
  for (Reason& reason : verdict.reasons) {
    // These reasons use the time of the last heartbeat.
    if (reason.code == ReasonCode::kDeadHost || reason.code == ReasonCode::kSilentHost) continue;
    const auto match = std::ranges::lower_bound(previous.reasons, reason.get_key(), {}, &Reason::get_key);
    if (match != previous.reasons.end() && match->get_key() == reason.get_key()) reason.since = match->since;
  }
}

Verdict evaluate_members(const Membership& membership, SliceMembers members, const Verdict* previous, Time now,
                         const Cordon* cordon) {
  Verdict verdict{
      .id = make_slice_id(membership), .name = membership.get_display_name(), .scope = membership.scope, .since = now};
  verdict.reasons = ReasonCollector(members, now).collect_reasons(cordon);
  verdict.state = verdict.reasons.empty() ? SliceState::kReady : get_caused_state(verdict.reasons.front().code);
  verdict.shape = std::move(members.shape);
  verdict.hosts = std::move(members.hosts);
  const auto get_host_subcluster = [](const HostView& host) { return get_subcluster(*host.report); };
  verdict.has_one_subcluster =
      std::ranges::adjacent_find(verdict.hosts, std::not_equal_to(), get_host_subcluster) == verdict.hosts.end();
  if (previous != nullptr) copy_since_times(verdict, *previous);
  return verdict;
}

}  // namespace

std::string Verdict::format_summary() const {
  if (reasons.empty()) return "every host is present, healthy and idle";
  return reasons.front().message + (reasons.size() == 1 ? "" : fmt::format(" (and {} more)", reasons.size() - 1));
}

const Reason* Verdict::find_first_reason(SliceState caused_state) const {
  const auto match =
      std::ranges::find(reasons, caused_state, [](const Reason& reason) { return get_caused_state(reason.code); });
  return match == reasons.end() ? nullptr : &*match;
}

bool Verdict::has_notice() const {
  return std::ranges::any_of(hosts,
                             [](const auto& host) { return host.report->maintenance >= Maintenance::kImminent; });
}

bool Verdict::is_reserved() const { return std::ranges::any_of(hosts, &HostView::is_reserved); }

std::set<std::string> Verdict::get_holders() const {
  std::set<std::string> names;
  for (const HostView& host : hosts) {
    if (host.assignment) names.insert({host.assignment->reservation, host.assignment->requester});
  }
  names.erase("");
  return names;
}

Verdict evaluate_slice(std::vector<HostView> hosts, const Verdict* previous, Time now, const Cordon* cordon) {
  const HostView first_host = hosts.front();
  return evaluate_members(first_host.get_membership(), resolve_members(std::move(hosts)), previous, now, cordon);
}

Verdict evaluate_empty_slice(const Membership& expected, const Verdict* previous, Time now, const Cordon* cordon) {
  return evaluate_members(expected, {.shape = expected.shape}, previous, now, cordon);
}

}  // namespace slicewatch
