#include "model/slice_members.h"

#include <functional>

namespace slicewatch {
namespace {

bool is_dead(const HostView& host) { return host.state == HostState::kDead; }

bool compare_by_position(const HostView& a, const HostView& b) {
  return std::forward_as_tuple(a.get_position(), a.report->host_id) <
         std::forward_as_tuple(b.get_position(), b.report->host_id);
}

auto tie_without_topology(const SliceShape& shape) {
  return std::tie(shape.pod_type, shape.host_count, shape.chips_per_host, shape.is_ranked);
}

// Returns the first of `shapes` that has the most frequent value of `projection`.
const SliceShape& find_most_common_shape(const std::vector<const SliceShape*>& shapes, const auto& projection) {
  std::map<decltype(projection(*shapes.front())), int> counts;
  for (const SliceShape* shape : shapes) ++counts[projection(*shape)];
  return **std::ranges::max_element(shapes, {}, [&](const SliceShape* shape) { return counts.at(projection(*shape)); });
}

SliceShape find_majority_shape(std::span<const HostView> hosts) {
  std::vector<const SliceShape*> shapes;
  for (const HostView& host : hosts) shapes.push_back(&host.get_membership().shape);
  SliceShape majority = find_most_common_shape(shapes, tie_without_topology);
  std::erase_if(shapes, [&](const SliceShape* shape) {
    return !shape->topology || tie_without_topology(*shape) != tie_without_topology(majority);
  });
  const auto tie_topology = [](const SliceShape& shape) { return std::tie(shape.topology); };
  if (!shapes.empty()) majority.topology = find_most_common_shape(shapes, tie_topology).topology;
  return majority;
}

}  // namespace

SliceMembers resolve_members(std::vector<HostView> hosts) {
  const auto first_dead = std::ranges::partition(hosts, std::not_fn(is_dead)).begin();
  const std::span<HostView> live_hosts(hosts.begin(), first_dead);
  const std::span<HostView> dead_hosts(first_dead, hosts.end());
  std::ranges::sort(live_hosts, compare_by_position);
  // Of several dead hosts with the same position, the host with the latest heartbeat is reported.
  std::ranges::sort(dead_hosts, [](const HostView& a, const HostView& b) {
    return a.last_heartbeat_time != b.last_heartbeat_time ? a.last_heartbeat_time > b.last_heartbeat_time
                                                          : compare_by_position(a, b);
  });

  SliceMembers members{.shape = find_majority_shape(live_hosts.empty() ? dead_hosts.first(1) : live_hosts)};
  const auto position_count = static_cast<std::size_t>(members.shape.host_count);
  std::vector<bool> is_occupied(position_count);
  const auto try_assign_position = [&](const HostView& host) {
    if (!members.shape.is_ranked) return members.hosts.size() < position_count;
    const auto position = host.get_position();
    if (!position || *position >= members.shape.host_count || is_occupied[*position]) return false;
    is_occupied[*position] = true;
    return true;
  };
  members.hosts.reserve(std::max(live_hosts.size(), std::min(position_count, hosts.size())));
  for (HostView& host : hosts) {
    // Keeps at least one host, even if all are dead and have no valid position.
    if (try_assign_position(host) || !is_dead(host) || members.hosts.empty()) members.hosts.push_back(std::move(host));
  }
  if (!dead_hosts.empty()) std::ranges::sort(members.hosts, compare_by_position);
  return members;
}

bool is_compatible_shape(const SliceShape& reported, const SliceShape& expected) {
  return tie_without_topology(reported) == tie_without_topology(expected) &&
         (!reported.topology || reported.topology == expected.topology);
}

}  // namespace slicewatch
