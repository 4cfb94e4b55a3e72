#include "agent/report/declarations.h"

namespace slicewatch {
namespace {

// A `size` such as "4t" or "8g" is a chip count. In the G series, `size` is a CPU count. Returns 0 if unknown.
int parse_chip_count(std::string_view series, std::string_view size) {
  const std::string_view number = size.substr(0, size.size() - 1);
  if ((size.ends_with('t') || size.ends_with('g')) && is_number(number) && number.size() <= 2)
    return parse_int(number, 0, 99);
  const std::map<std::string_view, int> chip_counts_by_size{{"g2-4", 1},  {"g2-8", 1},  {"g2-12", 1},  {"g2-16", 1},
                                                            {"g2-32", 1}, {"g2-24", 2}, {"g2-48", 4},  {"g2-96", 8},
                                                            {"g4-48", 1}, {"g4-96", 2}, {"g4-192", 4}, {"g4-384", 8}};
  const auto entry = chip_counts_by_size.find(fmt::format("{}-{}", series, size));
  return entry == chip_counts_by_size.end() ? 0 : entry->second;
}

// Returns nullopt if `name` does not determine the accelerators.
std::optional<MachineType> parse_machine_type(std::string_view name) {
  // A variant such as "-metal" may follow the size.
  const auto parts = split(name, '-');
  if (parts.size() < 3) return std::nullopt;
  const Generation* generation = find_generation_by_machine_series(parts[0]);
  if (generation == nullptr) generation = find_generation_by_machine_series(fmt::format("{}-{}", parts[0], parts[1]));
  const int chip_count = parse_chip_count(parts[0], parts[2]);
  if (generation == nullptr || chip_count == 0) return std::nullopt;
  // Multi-host slices use the generation's default chip count, and ct3p and ct5lp instead of ct3 and ct5l.
  return MachineType{std::string(name), generation, chip_count,
                     chip_count != generation->chips_per_host || parts[0] == "ct3" || parts[0] == "ct5l"};
}

// A multi-host node pool is one slice. Worker ids are assigned only to its pods, in their start order.
void apply_gke_node_labels(const Variables& metadata, Declarations& declarations) {
  Variables labels;
  for (const auto pair : split(get_value_or_empty(metadata, "instance/attributes/kube-labels"), ',')) {
    if (const auto parts = split(pair, '='); parts.size() == 2) labels.emplace(parts[0], parts[1]);
  }
  const auto get_label = [&](const std::string& name) {
    return SourcedValue{"the node label " + name, std::string(get_value_or_empty(labels, "cloud.google.com/" + name))};
  };
  if (get_label("gke-nodepool").text.empty() || get_label("gke-tpu-accelerator").text.empty()) return;
  declarations.generation = {get_label("gke-tpu-accelerator")};
  declarations.topology.push_back(get_label("gke-tpu-topology"));
  if (const SourcedValue chips = get_label("gke-accelerator-count"); !chips.text.empty())
    declarations.bounds.push_back({chips.source, "", chips.text + ",1,1"});

  const auto is_set = [](const SourcedValues& values) { return !values.front().text.empty(); };
  if (is_set(declarations.worker_id) || is_set(declarations.container_name) || is_set(declarations.container_peers))
    return;
  declarations.is_gke_node = true;
  declarations.cluster = to_label_value(get_value_or_empty(metadata, "instance/attributes/cluster-name"));
  declarations.has_dynamic_slices = get_label("gke-accelerator-topology-mode").text == "PROVISION_ONLY";
  declarations.worker_id = declarations.tpu_vm_name = declarations.metadata_peers = declarations.group_name = {};
  if (!declarations.has_dynamic_slices) declarations.group_name = {get_label("gke-nodepool")};
}

std::string_view select_first_non_empty(std::string_view first, std::string_view second) {
  return first.empty() ? second : first;
}

}  // namespace

Declarations collect_declarations(const Facts& facts) {
  const auto get_metadata = [&](std::string_view path) { return get_value_or_empty(facts.metadata.values, path); };
  const Variables tpu_env = parse_colon_lines(get_metadata("instance/attributes/tpu-env"));
  const auto get_variable = [&](const char* name) {
    return SourcedValue{name, std::string(get_value_or_empty(facts.environment, name))};
  };
  const auto get_attribute = [&](const std::string& key) {
    return SourcedValue{"metadata " + key, std::string(get_metadata("instance/attributes/" + key))};
  };
  const auto get_tpu_env_value = [&](const std::string& key) {
    return SourcedValue{"tpu-env " + key, std::string(get_value_or_empty(tpu_env, key))};
  };
  const auto make_bounds = [](const SourcedValue& hosts, const SourcedValue& chips) {
    const bool has_both_bounds = !hosts.text.empty() && !chips.text.empty();
    const std::string& single_source = hosts.text.empty() ? chips.source : hosts.source;
    return DeclaredBounds{has_both_bounds ? hosts.source + " with " + chips.source : single_source, hosts.text,
                          chips.text};
  };

  Declarations declarations{
      .settings = facts.settings.slice,
      .pod_type = {get_variable("TPU_ACCELERATOR_TYPE"), get_attribute("accelerator-type"),
                   get_tpu_env_value("ACCELERATOR_TYPE"), get_tpu_env_value("TPU_ACCELERATOR_TYPE")},
      .topology = {get_variable("TPU_TOPOLOGY"), get_tpu_env_value("TOPOLOGY")},
      .worker_id = {get_variable("TPU_WORKER_ID"), get_attribute("agent-worker-number"), get_tpu_env_value("WORKER_ID"),
                    get_tpu_env_value("TPU_WORKER_ID")},
      .container_name = {get_variable("TPU_NAME")},
      .tpu_vm_name = {get_attribute("instance-id")},
      .group_name = {get_attribute("created-by")},
      .container_peers = {get_variable("TPU_WORKER_HOSTNAMES")},
      .metadata_peers = {get_attribute("worker-network-endpoints")},
      .bounds = {make_bounds(get_variable("TPU_HOST_BOUNDS"), get_variable("TPU_CHIPS_PER_HOST_BOUNDS")),
                 make_bounds(get_variable("HOST_BOUNDS"), get_variable("CHIPS_PER_HOST_BOUNDS")),
                 make_bounds(get_tpu_env_value("HOST_BOUNDS"), get_tpu_env_value("CHIPS_PER_HOST_BOUNDS")),
                 make_bounds(get_tpu_env_value("TPU_PROCESS_BOUNDS"),
                             get_tpu_env_value("TPU_CHIPS_PER_PROCESS_BOUNDS"))},
      .machine = parse_machine_type(get_last_segment(get_metadata("instance/machine-type"), '/')),
  };
  // On Compute Engine instances, NODE_ID is '0', which is not a slice name.
  if (SourcedValue node = get_tpu_env_value("NODE_ID"); !is_number(node.text))
    declarations.tpu_vm_name.push_back(std::move(node));
  declarations.group_name.front().text = std::string(get_last_segment(declarations.group_name.front().text, '/'));

  const auto project =
      select_first_non_empty(get_value_or_empty(tpu_env, "CONSUMER_PROJECT_ID"), get_metadata("project/project-id"));
  const auto zone =
      select_first_non_empty(get_last_segment(get_metadata("instance/zone"), '/'), get_value_or_empty(tpu_env, "ZONE"));
  declarations.location = escape_and_truncate(trim(fmt::format("{}/{}", project, zone), "/"), 160);
  apply_gke_node_labels(facts.metadata.values, declarations);
  return declarations;
}

}  // namespace slicewatch
