// The export command, and its subcommands that describe the fleet.

#include <set>

#include "cli/commands/command_line.h"

namespace slicewatch {
namespace {

struct FleetExportOptions {
  FleetFilter filter;
  std::optional<std::string> slice_name;
  int port = 0;
};

struct SlurmBlock {
  std::string name, slice_id;
  int size = 0;
  std::vector<std::string> nodes;
};

// Slurm uses short host names, and would parse punctuation other than "-" and "_" as its host list syntax.
SlurmBlock make_slurm_block(const SliceInfo& slice) {
  SlurmBlock block{to_label_value(slice.name), slice.id, slice.shape.host_count};
  for (const auto& host : slice.hosts) {
    const std::string node = host.hostname.substr(0, host.hostname.find('.'));
    has_only_alnum_and(node, "-_")
        ? block.nodes.push_back(node)
        : print_notice(fmt::format("skipping the host {}: not a valid Slurm node name", quote_text(host.hostname)));
  }
  return block;
}

std::vector<SlurmBlock> fetch_slurm_blocks(const CommonOptions& common, const FleetFilter& filter) {
  std::vector<SlurmBlock> blocks;
  std::map<std::string, int> name_counts;
  std::set<std::string> nodes;
  common.make_client().list_slices(filter, ResultDetail::kFull, [&](const ApiResult<SliceInfo>& slice) {
    SlurmBlock block = make_slurm_block(slice.decode());
    if (block.size == 1 || block.nodes.empty()) return;
    for (const std::string& node : block.nodes) {
      if (!nodes.insert(node).second)
        throw NotFoundError(fmt::format("two hosts are named {}: filter the export to one cluster", node));
    }
    if (std::ssize(block.nodes) != block.size)
      print_notice(fmt::format("{} has {} of {} hosts", block.name, block.nodes.size(), block.size));
    ++name_counts[block.name];
    blocks.push_back(std::move(block));
  });
  for (SlurmBlock& block : blocks) {
    if (name_counts[block.name] > 1 || block.name.empty())
      block.name += '-' + to_label_value(get_last_segment(block.slice_id, '@'));
  }
  // Slurm combines adjacent blocks, so the order must be stable across exports.
  std::ranges::sort(blocks, is_natural_less, &SlurmBlock::name);
  return blocks;
}

void run_export_slurm(const CommonOptions& common, const FleetExportOptions& options) {
  const std::vector<SlurmBlock> blocks = fetch_slurm_blocks(common, options.filter);
  if (blocks.empty()) throw NotFoundError("no slice of more than one host matches");
  const int min_size = std::ranges::min(blocks, {}, &SlurmBlock::size).size;
  if (common.use_json) {
    const auto encode_block = [](const SlurmBlock& block) {
      return Json{{"block", block.name}, {"nodes", block.nodes}};
    };
    print_json({{"blocks", to_json_array(blocks, encode_block)}, {"block_sizes", Json::array({min_size})}});
    return;
  }
  for (const SlurmBlock& block : blocks) fmt::print("BlockName={} Nodes={}\n", block.name, fmt::join(block.nodes, ","));
  fmt::print("BlockSizes={}\n", min_size);
}

void run_export_hosts(const CommonOptions& common, const FleetExportOptions& options) {
  if (options.slice_name && (options.slice_name->empty() || !options.filter.empty()))
    throw InputError("specify either a slice name or filters, not both");
  std::vector<std::string> addresses;
  const auto add_addresses = [&](const ApiResult<SliceInfo>& result) {
    const SliceInfo slice = result.decode();
    if (!is_intact(slice.state)) {
      const std::string message =
          fmt::format("{} is not intact: {}", options.slice_name.value_or(slice.name), slice.summary);
      // For one slice the line number is the rank, so a missing host would shift all later ranks.
      if (options.slice_name) throw NotFoundError(message);
      print_notice(message);
    }
    for (const auto& host : slice.hosts) {
      const std::string address = get_host_address({.hostname = host.hostname, .address = host.address});
      if (host.state != HostState::kDead)
        addresses.push_back(decode_response(result.url, [&] { return parse_address(address); }));
    }
  };
  ApiClient client = common.make_client();
  options.slice_name ? add_addresses(client.get_slice(*options.slice_name))
                     : client.list_slices(options.filter, ResultDetail::kFull, add_addresses);
  if (addresses.empty()) throw NotFoundError("no slice with a live host matches");
  common.use_json ? print_json({{"hosts", addresses}}) : fmt::print("{}\n", fmt::join(addresses, "\n"));
}

void run_export_prometheus(const CommonOptions& common, const FleetExportOptions& options) {
  print_json(*common.make_client().get_scrape_targets(options.filter, options.port));
}

}  // namespace

void add_export_commands(CommandLine& line) {
  CLI::App& parent = line.add_parser(
      {"export", "Print configuration for Ray, Kubernetes, Slurm, Prometheus or a launcher", "export hosts train-a"});
  parent.require_subcommand(1);
  add_host_export_commands(line, parent);
  const auto slurm = line.add_command(
      {"slurm", "Print a topology.conf with one block per slice", "export slurm --type gb200", true, &parent},
      run_export_slurm);
  const auto prometheus = line.add_command(
      {"prometheus", "Print scrape targets for file_sd_configs", "export prometheus --port 9100", true, &parent},
      run_export_prometheus);
  const auto hosts = line.add_command(
      {"hosts", "Print one address per line, ordered by slice and worker", "export hosts train-a", true, &parent},
      run_export_hosts);
  for (const auto& [command, options] : {slurm, prometheus, hosts}) add_filter_options(command, options.filter);
  add_int_option(prometheus.first, "--port", prometheus.second.port, 1, 65535, "Port to scrape on each host")
      ->required();
  add_string_option(hosts.first, "SLICE", hosts.second.slice_name, "", "Only this slice, which must be intact");
}

}  // namespace slicewatch
