// cordon, uncordon and cordons.

#include <set>

#include "cli/commands/command_line.h"

namespace slicewatch {
namespace {

struct CordonOptions {
  std::vector<std::string> names;
  std::string reason;
  bool are_slices = false;
  bool are_hosts = false;
};

struct CordonTarget {
  CordonKind kind;
  std::string id, name;

  auto operator<=>(const CordonTarget&) const = default;
};

// If a single-host slice has the name of its host, returns the host: cordoning the host also drains the slice.
CordonTarget find_cordon_target(ApiClient& client, const CordonOptions& options, const std::string& name) {
  if (name.empty()) throw InputError("the host or slice name is empty");
  if (options.are_hosts) return {CordonKind::kHost, client.get_host(name).decode().report.host_id, name};
  if (options.are_slices) return {CordonKind::kSlice, client.get_slice(name).decode().id, name};
  std::optional<std::string> host_id;
  std::optional<SliceInfo> slice;
  try_access_resource([&] { host_id = client.get_host(name).decode().report.host_id; });
  try_access_resource([&] { slice = client.get_slice(name).decode(); });
  if (host_id && slice && (slice->hosts.size() != 1 || slice->hosts.front().id != *host_id))
    throw InputError("{} is both a host and a slice: add --host or --slice", quote_text(name));
  if (host_id) return {CordonKind::kHost, *host_id, name};
  if (slice) return {CordonKind::kSlice, slice->id, name};
  throw NotFoundError("no host or slice has the name or id " + quote_text(name));
}

void print_cordon_targets(const CommonOptions& common, const char* verb, const std::set<CordonTarget>& targets) {
  Json list = Json::array();
  for (const auto& [kind, id, name] : targets) {
    list.push_back({{"kind", to_string(kind)}, {"id", id}});
    if (!common.use_json) fmt::print("{} the {} {}.\n", verb, to_string(kind), apply_style(name));
  }
  if (common.use_json) print_json({{to_lower(verb), list}});
}

void run_cordon(const CommonOptions& common, const CordonOptions& options) {
  ApiClient client = common.make_client();
  // All names are resolved first, so that an unknown name leaves the registry unchanged.
  std::set<CordonTarget> targets;
  for (const std::string& name : options.names) targets.insert(find_cordon_target(client, options, name));
  for (const CordonTarget& target : targets) client.put_cordon(target.kind, target.id, options.reason);
  print_cordon_targets(common, "Cordoned", targets);
}

void run_uncordon(const CommonOptions& common, const CordonOptions& options) {
  ApiClient client = common.make_client();
  std::vector<CordonTarget> cordons;
  client.list_cordons([&](const ApiResult<CordonInfo>& result) {
    const CordonInfo cordon = result.decode();
    if (cordon.kind == CordonKind::kHost ? !options.are_slices : !options.are_hosts)
      cordons.push_back({cordon.kind, cordon.id, cordon.name});
  });
  std::set<CordonTarget> targets;
  for (const std::string& name : options.names) {
    // The cordons are searched first, because the host or slice may have been forgotten or renamed.
    std::vector<CordonTarget> matches = cordons;
    std::erase_if(matches, [&](const CordonTarget& cordon) { return cordon.id != name && cordon.name != name; });
    if (matches.size() > 1)
      throw InputError("{} cordons have the name {}: use an id from `slicewatch cordons`", matches.size(),
                       quote_text(name));
    const CordonTarget target = matches.empty() ? find_cordon_target(client, options, name) : matches.front();
    if (std::ranges::contains(cordons, target.id, &CordonTarget::id)) {
      targets.insert(target);
    } else if (!common.use_json) {
      fmt::print("The {} {} is not cordoned directly.\n", to_string(target.kind), apply_style(name));
    }
  }
  for (const CordonTarget& target : targets) client.delete_cordon(target.kind, target.id);
  print_cordon_targets(common, "Uncordoned", targets);
}

void run_cordons(const CommonOptions& common, const NoOptions& /*options*/) {
  ApiClient client = common.make_client();
  JsonList json_list;
  Table table({"KIND", "NAME", "ID", "FOR", "BY", "REASON"});
  client.list_cordons(common.make_visitor(json_list, [&](const CordonInfo& cordon) {
    table.add_row({to_string(cordon.kind), cordon.name, cordon.id, format_age(client.get_age(cordon.since)),
                   cordon.author, cordon.reason});
  }));
  common.use_json ? json_list.print_items("cordons") : table.print_rows("Nothing is cordoned.");
}

}  // namespace

void add_cordon_commands(CommandLine& line) {
  const auto cordon = line.add_command(
      {"cordon", "Exclude hosts or slices from new reservations", "cordon train-a --reason 'fan replacement'"},
      run_cordon);
  add_string_option(cordon.first, "--reason", cordon.second.reason, "TEXT", "Reason to show with the cordon");
  const auto uncordon =
      line.add_command({"uncordon", "Remove the cordons of hosts or slices", "uncordon train-a"}, run_uncordon);
  for (const auto& [command, options] : {cordon, uncordon}) {
    add_required_argument(command, "NAME", options.names, "Names or ids of hosts or slices");
    command.add_flag("--slice", options.are_slices, "Treat the names as slices");
    command.add_flag("--host", options.are_hosts, "Treat the names as hosts")->excludes("--slice");
  }
  line.add_command({"cordons", "List cordons", "cordons"}, run_cordons);
}

}  // namespace slicewatch
