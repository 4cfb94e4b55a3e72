#include "registry/scheduler/host_shapes.h"

#include <algorithm>

#include "registry/scheduler/operation_error.h"

namespace slicewatch {
namespace {

// Tolerates a memory difference of 1/8, because hosts report less than their nominal memory, and an unknown topology.
bool matches_configured_shape(const HostShape& configured, HostShape observed) {
  const std::int64_t memory = configured.resources[Resource::kMemory];
  if (memory == 0 || std::abs(memory - observed.resources[Resource::kMemory]) <= memory / 8)
    observed.resources[Resource::kMemory] = memory;
  if (configured.topology.empty() || observed.topology.empty()) observed.topology = configured.topology;
  if (configured.pod_type.empty()) observed.pod_type.clear();
  return observed == configured;
}

}  // namespace

HostShapes::HostShapes(const FleetConfig& config, const SchedulerRecords& stored, SchedulerRecords& pending_writes)
    : config_(config), pending_writes_(pending_writes) {
  for (const auto& [id, shape] : stored.host_shapes) {
    if (shape) entries_[*shape].is_stored = true;
  }
}

void HostShapes::apply_transition(const Transition<HostView>& transition) {
  const auto& [before, after] = transition;
  const auto is_live = [](const HostView& host) { return host.report && host.state != HostState::kDead; };
  if (before.report == after.report && is_live(before) == is_live(after)) return;
  if (is_live(after)) update_host_count(after, 1);
  if (is_live(before)) update_host_count(before, -1);
}

void HostShapes::update_host_count(const HostView& host, int delta) {
  const auto shape = HostShape::from_report(*host.report);
  if (!shape) return;
  Entry& entry = entries_[*shape];
  entry.live_host_count += delta;
  if (!entry.is_stored && entries_.size() <= kMaxStoredShapes && !is_simulated(*host.report)) {
    entry.is_stored = true;
    pending_writes_.host_shapes[shape->get_id()] = shape;
  }
  if (entry.live_host_count == 0 && !entry.is_stored) entries_.erase(*shape);
}

void HostShapes::forget_shape(const std::string& id) {
  const auto match = std::ranges::find(entries_, id, [](const auto& entry) { return entry.first.get_id(); });
  if (match == entries_.end())
    throw OperationError(OperationError::kNotFound, "no observed host shape has the id {}", quote_text(id));
  if (const int count = match->second.live_host_count; count > 0)
    throw OperationError(OperationError::kConflict, "the host shape {} still has {}", id,
                         format_count(count, "live host"));
  entries_.erase(match);
  pending_writes_.host_shapes[id] = std::nullopt;
}

void HostShapes::add_supply(Demand& demand) const {
  const auto& configured = config_.host_shapes;
  for (const auto& [name, shape] : configured) demand[shape.subcluster].host_shapes[shape].name = name;
  for (const auto& [observed, entry] : entries_) {
    const auto is_match = [&](const auto& candidate) { return matches_configured_shape(candidate.second, observed); };
    const auto match = std::ranges::find_if(configured, is_match);
    const HostShape& shape = match == configured.end() ? observed : match->second;
    demand[shape.subcluster].host_shapes[shape].live_count += entry.live_host_count;
  }
}

}  // namespace slicewatch
