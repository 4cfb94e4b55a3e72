#include "cli/launch/launch_plan.h"

#include <algorithm>
#include <ranges>

namespace slicewatch {
namespace {

// Drops variables without an allowed prefix, so that a registry cannot run code on the client through PATH or
// LD_PRELOAD.
JobEnvironment select_allowed_variables(JobEnvironment environment) {
  constexpr auto kAllowedPrefixes = make_string_array("CLOUD_TPU_", "JAX_", "LOCAL_", "MASTER_", "MEGASCALE_", "NNODES",
                                                      "NODE_RANK", "RANK", "TPU_", "WORLD_SIZE");
  std::erase_if(environment, [&](const auto& variable) {
    return std::ranges::none_of(kAllowedPrefixes, [&](auto prefix) { return variable.first.starts_with(prefix); });
  });
  for (const auto& [name, value] : environment) {
    if (!has_only_alnum_and(name, "_") || !has_only_alnum_and(value, "-._:,[]"))
      throw InputError("the variable {} is not safe in a shell", quote_text(name));
  }
  return environment;
}

}  // namespace

LaunchPlan make_launch_plan(const ReservationInfo& reservation) {
  return decode_response("the reservation " + reservation.id, [&] {
    LaunchPlan plan{.environment = select_allowed_variables(reservation.environment)};
    const auto slice_environments = reservation.slices | std::views::transform(&ReservationInfo::Slice::environment) |
                                    std::views::transform(select_allowed_variables) | std::ranges::to<std::vector>();
    for (const auto& worker : reservation.workers) {
      plan.workers_file += parse_address(worker.address);
      if (worker.local_rank == 0) plan.addresses.push_back(worker.address);
      JobEnvironment environment = select_allowed_variables(worker.environment);
      environment.insert_range(plan.environment);
      environment.insert_range(slice_environments[worker.slice_index]);
      for (const auto& [name, value] : environment)
        plan.workers_file.append(" ").append(name).append("=").append(value);
      plan.workers_file += '\n';
    }
    return plan;
  });
}

}  // namespace slicewatch
