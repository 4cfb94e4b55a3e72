#include "cli/commands/command_line.h"

namespace slicewatch {
namespace {

struct DemandOptions {
  std::optional<std::string> subcluster, shape_to_forget;
};

void print_demand(const std::vector<SubclusterDemandInfo>& demand) {
  Table demand_table({"SUBCLUSTER", "KIND", "SHAPE", "REQUESTED", "UNMET", "SELECTOR"});
  Table shape_table({"SUBCLUSTER", "HOST SHAPE", "TYPE", "TOPOLOGY", "LIVE", "RESOURCES"});
  for (const auto& [subcluster, slices, bundles, host_shapes] : demand) {
    const auto add_entry = [&](const char* kind, std::string_view description,
                               const SubclusterDemandInfo::Entry& entry) {
      const Cell unmet(std::to_string(entry.unmet_count),
                       entry.unmet_count > 0 ? TextStyle::kWarning : TextStyle::kPlain);
      demand_table.add_row(
          {subcluster, kind, description, std::to_string(entry.requested_count), unmet, entry.selector});
    };
    for (const auto& entry : slices) add_entry("slice", trim(entry.type + ' ' + entry.topology), entry);
    for (const auto& entry : bundles) add_entry("bundle", entry.resources.to_string(), entry);
    for (const auto& [id, name, shape, live_host_count] : host_shapes) {
      shape_table.add_row({subcluster, name.empty() ? id : name, shape.pod_type, shape.topology,
                           std::to_string(live_host_count), shape.resources.to_string()});
    }
  }
  demand_table.print_rows("Nothing is requested.");
  fmt::print("\n");
  shape_table.print_rows("No host shape is known.");
}

void run_demand(const CommonOptions& common, const DemandOptions& options) {
  ApiClient client = common.make_client();
  if (options.shape_to_forget) client.forget_host_shape(*options.shape_to_forget);
  common.print_result(client.get_demand(options.subcluster), print_demand);
}

}  // namespace

void add_demand_command(CommandLine& line) {
  auto [command, options] = line.add_command(
      {"demand", "Show requested and unmet capacity, and host shapes, for autoscaling", "demand --subcluster training"},
      run_demand);
  add_string_option(command, "--subcluster", options.subcluster, "NAME",
                    "Only this subcluster; \"\" selects hosts without one");
  add_string_option(command, "--forget", options.shape_to_forget, "ID",
                    "First remove this host shape, which must have no live hosts");
}

}  // namespace slicewatch
