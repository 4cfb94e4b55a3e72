// The export subcommands that describe this host. They need neither an agent nor a registry.

#include "agent/collect/probe_schedule.h"
#include "agent/feature_file.h"
#include "agent/settings.h"
#include "cli/commands/command_line.h"
#include "os/clock.h"

namespace slicewatch {
namespace {

struct RayNode {
  Labels labels;
  std::map<std::string, int> resources;
  std::optional<int> gpu_count;
};

void add_tpu_labels(const Membership& slice, RayNode& node) {
  AcceleratorType type = parse_accelerator_type(slice.shape.pod_type);
  // Ray's name for tpu7x is v7x.
  if (type.family.starts_with("tpu")) type.family.replace(0, 3, "v");
  const std::string name = to_label_value(slice.name);
  node.labels.set("ray.io/accelerator-type", "TPU-" + to_upper(type.family));
  node.labels.set("ray.io/tpu-pod-type", type.to_string());
  node.labels.set("ray.io/tpu-slice-name", name);
  if (slice.shape.topology) node.labels.set("ray.io/tpu-topology", *slice.shape.topology);
  const auto worker_id = slice.shape.host_count == 1 ? 0 : slice.worker_id;
  if (!worker_id) {
    print_notice("this host has no worker id, so Ray will not detect a complete slice");
    return;
  }
  node.labels.set("ray.io/tpu-worker-id", std::to_string(*worker_id));
  // Ray rejects a custom resource that has the name of a built-in resource.
  if (!std::ranges::contains(make_string_array("CPU", "GPU", "TPU", "memory", "object_store_memory"), name))
    node.resources[name] = 1;
  if (worker_id == 0) node.resources[fmt::format("TPU-{}-head", type.to_string())] = 1;
}

RayNode make_ray_node(const Report& report) {
  RayNode node{report.labels};
  for (const Chip& chip : report.chips) {
    const int usable_count = chip.health == Health::kFailed ? 0 : 1;
    if (chip.kind == ChipKind::kTpu) node.resources["TPU"] += usable_count;
    if (chip.kind == ChipKind::kGpu) node.gpu_count = node.gpu_count.value_or(0) + usable_count;
  }
  if (!report.slice) {
    for (const Problem& problem : report.problems) print_notice(problem.message);
    return node;
  }
  const AcceleratorType type = parse_accelerator_type(report.slice->shape.pod_type);
  if (type.is_tpu()) {
    add_tpu_labels(*report.slice, node);
    return node;
  }
  // Ray's names for other vendors' chips cannot be derived from the family, and Ray detects those chips itself.
  if (type.get_generation() != nullptr && type.get_generation()->vendor == kNvidiaVendor)
    node.labels.set("ray.io/accelerator-type", to_upper(type.family));
  if (node.gpu_count && report.slice->shape.host_count > 1)
    node.labels.set("ray.io/gpu-domain", to_label_value(report.slice->name));
  return node;
}

Report probe_for_export(const std::string& config_path) {
  return run_probes_once(read_agent_settings(make_agent_setting_sources(config_path)))->report;
}

void run_export_ray(const CommonOptions& common, const std::string& config_path) {
  const RayNode node = make_ray_node(probe_for_export(config_path));
  if (common.use_json) {
    print_json({{"labels", std::map<std::string, std::string>(node.labels.begin(), node.labels.end())},
                {"resources", node.resources},
                {"num_gpus", to_nullable_json(node.gpu_count)}});
    return;
  }
  // No argument contains a space or a wildcard, so an unquoted $(...) passes them unchanged.
  std::vector<std::string> arguments;
  std::vector<std::string> label_pairs;
  for (const auto& [key, value] : node.labels) label_pairs.push_back(fmt::format("{}={}", key, value));
  if (!label_pairs.empty()) arguments.push_back(fmt::format("--labels={}", fmt::join(label_pairs, ",")));
  if (!node.resources.empty()) arguments.push_back("--resources=" + dump_json(node.resources));
  if (node.gpu_count) arguments.push_back(fmt::format("--num-gpus={}", *node.gpu_count));
  fmt::print("{}\n", fmt::join(arguments, " "));
}

void run_export_nfd(const CommonOptions& common, const std::string& config_path) {
  const std::string text = format_feature_file(probe_for_export(config_path), get_wall_time());
  common.use_json ? print_json({{"file", text}}) : fmt::print("{}", text);
}

}  // namespace

void add_host_export_commands(CommandLine& line, CLI::App& parent) {
  const auto ray = line.add_command(
      {"ray", "Print this host's arguments for `ray start`", "export ray", false, &parent}, run_export_ray);
  const auto nfd = line.add_command(
      {"nfd", "Print this host's Node Feature Discovery file", "export nfd", false, &parent}, run_export_nfd);
  for (const auto& [command, config_path] : {ray, nfd}) add_agent_config_option(command, config_path);
}

}  // namespace slicewatch
