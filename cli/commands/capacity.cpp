#include "cli/commands/command_line.h"

namespace slicewatch {
namespace {

void print_capacity(CapacityInfo capacity) {
  Table table({"SUBCLUSTER", "MODEL", "HOSTS", "CHIPS", "BUSY", "RESERVED", "CPUS", "MEMORY"});
  capacity.groups.emplace_back(capacity.total).subcluster = "(all)";
  for (const auto& group : capacity.groups) {
    table.add_row({group.subcluster, group.model, fmt::to_string(group.host_count), fmt::to_string(group.chips),
                   fmt::to_string(group.busy_chips), fmt::to_string(group.reserved_chips), fmt::to_string(group.cpus),
                   fmt::format("{:.0f} GiB", group.memory_bytes / kGibibyte)});
  }
  table.print_rows();
}

void run_capacity(const CommonOptions& common, const FleetFilter& filter) {
  common.print_result(common.make_client().get_capacity(filter), print_capacity);
}

}  // namespace

void add_capacity_command(CommandLine& line) {
  auto [command, filter] = line.add_command(
      {"capacity", "Show total, busy and reserved chips, CPUs and memory", "capacity --type v5p"}, run_capacity);
  add_filter_options(command, filter);
}

}  // namespace slicewatch
