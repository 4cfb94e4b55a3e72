// Reservations and cordons of hosts and slices, and their inheritance by a successor: a machine that returns under a
// new host id, or a host of a recreated slice. Duplicates are hosts with equal MachineName. Inherited assignments are
// recomputed in `reconcile_state` and never stored.

#include <algorithm>

#include "registry/fleet/fleet.h"

namespace slicewatch {
namespace {

// A name shared by more hosts than this does not identify a machine, and scanning all of them would be slow.
constexpr std::size_t kMaxHostsPerName = 64;

std::string_view get_name_prefix(std::string_view slice_id) { return slice_id.substr(0, slice_id.rfind('@') + 1); }

// The id of a host-scoped slice changes whenever the host id changes.
bool has_host_scoped_slice(const Host& host) {
  const Report& report = *host.effective_report;
  return report.slice && report.slice->scope == report.host_id;
}

// Returns the first kMaxHostsPerName entries whose keys start with `prefix`.
auto find_by_prefix(const auto& entries, std::string_view prefix) {
  const auto first = entries.lower_bound(prefix);
  auto end = first;
  for (std::size_t i = 0; i < kMaxHostsPerName && end != entries.end() && end->first.starts_with(prefix); ++i) ++end;
  return std::ranges::subrange(first, end);
}

}  // namespace

void Fleet::update_assignment(const std::string& host_id, const std::function<void(HostAssignment&)>& modify,
                              MachineName machine) {
  Host* host = find_host(host_id);
  const auto before = host == nullptr ? find_assignment(host_id) : host->assignment;
  HostAssignment after = before ? *before : HostAssignment();
  modify(after);
  if (before ? after == *before : after == HostAssignment()) return;
  if (!last_assignment_ || after != *last_assignment_)
    last_assignment_ = std::make_shared<const HostAssignment>(std::move(after));
  auto assignment = *last_assignment_ == HostAssignment() ? nullptr : last_assignment_;
  if (host != nullptr) {
    host->assignment = std::move(assignment);
    mark_host_dirty(*host);
    return;
  }
  const auto existing = absent_hosts_.find(host_id);
  const AbsentHost previous = existing == absent_hosts_.end() ? AbsentHost() : existing->second;
  if (!previous.hostname.empty()) machine = previous.get_machine_name();
  take_absent_assignment(host_id);
  add_absent_host(host_id, std::move(assignment), machine);
  mark_hosts_dirty(list_hosts_by_machine(machine));
}

void Fleet::set_slice_assignment(const std::string& id, const HostAssignment& assignment, bool is_assigned) {
  const auto [first, end] = slice_assignments_.equal_range(id);
  const auto existing = std::find_if(first, end, [&](const auto& entry) { return entry.second == assignment; });
  if (is_assigned && existing == end) slice_assignments_.emplace_hint(end, id, assignment);
  if (!is_assigned && existing != end) slice_assignments_.erase(existing);
  mark_same_name_slices_dirty(id);
}

void Fleet::cordon_slice(const std::string& id, SharedCordon cordon) {
  slices_.set_cordon(id, std::move(cordon));
  mark_same_name_slices_dirty(id);
}

SharedAssignment Fleet::find_assignment(std::string_view host_id) const {
  if (const auto view = find_host_view(host_id)) return view->assignment;
  const auto absent = absent_hosts_.find(host_id);
  return absent == absent_hosts_.end() ? nullptr : absent->second.assignment;
}

std::vector<const Host*> Fleet::list_possible_successors(MachineName machine, std::string_view slice_id) const {
  std::vector<const Host*> hosts = list_hosts_by_machine(machine);
  hosts.append_range(slices_.list_members_by_prefix(get_name_prefix(slice_id), kMaxHostsPerName));
  return hosts;
}

void Fleet::add_absent_host(const std::string& host_id, SharedAssignment assignment, MachineName machine) {
  if (!assignment) return;
  const AbsentHost& absent =
      absent_hosts_[host_id] = {std::move(assignment), std::string(machine.hostname), std::string(machine.address)};
  absent_by_machine_.emplace(absent.get_machine_name(), &absent);
}

SharedAssignment Fleet::take_absent_assignment(std::string_view host_id) {
  const auto absent = absent_hosts_.find(host_id);
  if (absent == absent_hosts_.end()) return nullptr;
  absent_by_machine_.erase({absent->second.get_machine_name(), &absent->second});
  mark_hosts_dirty(list_hosts_by_machine(absent->second.get_machine_name()));
  return absent_hosts_.extract(absent).mapped().assignment;
}

std::vector<const Host*> Fleet::list_hosts_by_machine(MachineName machine) const {
  std::vector<const Host*> hosts;
  for (auto entry = hosts_by_machine_.lower_bound(machine);
       entry != hosts_by_machine_.end() && (*entry)->get_machine_name() == machine; ++entry) {
    if (hosts.size() == kMaxHostsPerName) return {};
    hosts.push_back(*entry);
  }
  return hosts;
}

void Fleet::mark_hosts_dirty(std::span<const Host* const> hosts) {
  for (const Host* host : hosts) mark_host_dirty(*hosts_by_dense_id_[host->dense_id]);
}

// Prevents one machine from being granted under both host ids before the old id times out.
void Fleet::force_duplicates_silent(const Host& new_host) {
  for (const Host* duplicate : list_hosts_by_machine(new_host.get_machine_name())) {
    if (slices_.get_host_slice_id(*duplicate) == slices_.get_host_slice_id(new_host)) continue;
    hosts_by_dense_id_[duplicate->dense_id]->is_forced_silent = true;
    mark_host_dirty(*hosts_by_dense_id_[duplicate->dense_id]);
  }
}

// Marks the members of the slice `id` and of each host-scoped slice with the same name.
void Fleet::mark_same_name_slices_dirty(std::string_view id) {
  mark_hosts_dirty(slices_.get_members(id));
  for (const Host* host : slices_.list_members_by_prefix(get_name_prefix(id), kMaxHostsPerName)) {
    if (has_host_scoped_slice(*host)) mark_host_dirty(*hosts_by_dense_id_[host->dense_id]);
  }
}

void Fleet::mark_successors_dirty(const Host& host) {
  if (host.has_duplicate) mark_hosts_dirty(list_hosts_by_machine(host.get_machine_name()));
  if (!has_host_scoped_slice(host)) return;
  const std::string_view id = slices_.get_host_slice_id(host);
  const std::string_view prefix = get_name_prefix(id);
  if (!find_by_prefix(slice_assignments_, prefix).empty() || !find_by_prefix(slices_.get_cordons(), prefix).empty())
    mark_same_name_slices_dirty(id);
}

void Fleet::update_inherited_assignments() {
  // NOLINTNEXTLINE(modernize-loop-convert): the loop body appends to `dirty_hosts_`.
  for (std::size_t index = 0; index < dirty_hosts_.size(); ++index) mark_successors_dirty(*dirty_hosts_[index]);
  const HostAssignment unassigned;
  for (Host* host : dirty_hosts_) {
    const HostAssignment& direct = host->assignment ? *host->assignment : unassigned;
    HostAssignment merged = direct;
    inherit_from_duplicates(*host, merged);
    inherit_from_slices(*host, merged);
    host->merged_assignment = merged == direct ? nullptr : std::make_shared<const HostAssignment>(std::move(merged));
  }
}

// A heartbeat of `predecessor` after `successor` joined means that the hosts are different machines. That order is
// unknown after a restart or if `predecessor` is null; then `successor` must have joined at or after `assigned_at`.
bool Fleet::is_replaced_by(const Host* predecessor, const Host& successor, Time assigned_at) {
  const bool is_alive = predecessor != nullptr && predecessor->liveness_entry->get_state() == HostState::kAlive;
  if (predecessor == nullptr || successor.record.joined_at < predecessor->liveness_entry->last_heartbeat_time)
    return !is_alive && successor.record.joined_at >= assigned_at;
  hosts_by_dense_id_[predecessor->dense_id]->is_presumed_replaced = is_alive;
  return true;
}

void Fleet::inherit_from_duplicates(const Host& successor, HostAssignment& assignment) {
  const auto inherit_from = [&](const Host* predecessor, const HostAssignment& source) {
    if (assignment.reservation.empty() && !source.reservation.empty() &&
        is_replaced_by(predecessor, successor, source.reserved_since))
      assignment.copy_reservation(source);
    if (!assignment.cordon && source.cordon && is_replaced_by(predecessor, successor, source.cordon->since))
      assignment.cordon = source.cordon;
  };
  const MachineName machine = successor.get_machine_name();
  for (const Host* duplicate : successor.has_duplicate ? list_hosts_by_machine(machine) : std::vector<const Host*>()) {
    if (duplicate != &successor && duplicate->assignment) inherit_from(duplicate, *duplicate->assignment);
  }
  auto absent = absent_by_machine_.lower_bound({machine, nullptr});
  for (std::size_t i = 0; i < kMaxHostsPerName && absent != absent_by_machine_.end() && absent->first == machine; ++i)
    inherit_from(nullptr, *(absent++)->second->assignment);
}

void Fleet::inherit_from_slices(const Host& successor, HostAssignment& assignment) {
  const std::string_view current_id = slices_.get_host_slice_id(successor);
  if (assignment.reservation.empty()) {
    const auto entry = slice_assignments_.find(current_id);
    if (entry != slice_assignments_.end()) assignment.copy_reservation(entry->second);
  }
  if (!has_host_scoped_slice(successor)) return;

  const std::string_view prefix = get_name_prefix(current_id);
  // The slice name is ambiguous while any other host with that slice name still sends heartbeats.
  const auto replaces_slice = [&](std::string_view id, Time assigned_at) {
    if (id == current_id || successor.record.joined_at < assigned_at) return false;
    const auto hosts = slices_.list_members_by_prefix(prefix, kMaxHostsPerName);
    return !hosts.empty() && std::ranges::all_of(hosts, [&](const Host* host) {
      return host == &successor || (has_host_scoped_slice(*host) && is_replaced_by(host, successor, assigned_at));
    });
  };
  for (const auto& [id, other] : find_by_prefix(slice_assignments_, prefix)) {
    if (assignment.reservation.empty() && replaces_slice(id, other.reserved_since)) assignment.copy_reservation(other);
  }
  for (const auto& [id, cordon] : find_by_prefix(slices_.get_cordons(), prefix)) {
    if (!assignment.cordon && replaces_slice(id, cordon->since)) assignment.cordon = cordon;
  }
}

}  // namespace slicewatch
