#include "model/shape.h"
#include "cli/commands/command_line.h"

namespace slicewatch {
namespace {

std::string format_topology_choice(const Shape& shape, const ShapeRequest& request) {
  const Generation& generation = *shape.pod_type.get_generation();
  if (!shape.topology) return generation.topologies.empty() ? "" : "none is known for this size";
  if (!shape.has_known_topology)
    return fmt::format("{} (not a known {} topology)", shape.topology->to_string(), generation.name);
  std::vector<std::string> alternatives;
  for (const Topology& topology : list_topologies(generation, shape.chip_count)) {
    if (topology != shape.topology) alternatives.push_back(topology.to_string());
  }
  if (request.topology || alternatives.empty()) return shape.topology->to_string();
  return fmt::format("{} (the default; it can also be {})", shape.topology->to_string(),
                     format_truncated_list(alternatives));
}

void run_shape(const CommonOptions& common, const ShapeRequest& request) {
  const Shape shape = resolve_shape(request);
  if (common.use_json) {
    print_json({{"generation", shape.pod_type.family},
                {"pod_type", shape.pod_type.to_string()},
                {"topology", shape.topology ? Json(shape.topology->to_string()) : Json()},
                {"known_topology", shape.has_known_topology},
                {"chips", shape.chip_count},
                {"chips_per_host", shape.chips_per_host},
                {"hosts", shape.host_count},
                {"workers_per_slice", shape.workers_per_slice},
                {"slices_needed", to_nullable_json(shape.required_slice_count)}});
    return;
  }
  Table table;
  table.add_row({"Pod type", shape.pod_type.to_string()});
  table.add_row({"Topology", format_topology_choice(shape, request)});
  table.add_row({"Chips", std::to_string(shape.chip_count)});
  table.add_row({"Hosts", fmt::format("{} of {}", shape.host_count, format_count(shape.chips_per_host, "chip"))});
  table.add_row({"Workers per slice", std::to_string(shape.workers_per_slice)});
  if (shape.required_slice_count) table.add_row({"Slices needed", std::to_string(*shape.required_slice_count)});
  table.print_rows();
}

}  // namespace

void add_shape_command(CommandLine& line) {
  auto [command, request] =
      line.add_command({"shape", "Calculate the chips, hosts and workers of a slice type, offline",
                        "shape v5p-512 --workers 100", false},
                       run_shape);
  add_parsed_option(command, "TYPE", request.type, "", "Pod type, or generation with --topology",
                    parse_accelerator_type)
      ->required();
  add_parsed_option(command, "--topology", request.topology, "TOPOLOGY", "Chip topology, such as 2x2x4",
                    parse_topology);
  add_int_option(command, "--chips-per-host", request.chips_per_host, 1, kMaxChipsPerHost,
                 "Default: depends on the type");
  add_int_option(command, "--workers", request.worker_count, 1, kMaxWorkerId,
                 "Also calculate the slices that N workers need");
  add_int_option(command, "--chips-per-worker", request.chips_per_worker, 1, kMaxChipsPerHost,
                 "Default: all chips of a host");
}

}  // namespace slicewatch
