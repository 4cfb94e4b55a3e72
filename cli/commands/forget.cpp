#include "cli/commands/command_line.h"

namespace slicewatch {
namespace {

struct ForgetOptions {
  std::vector<std::string> names;
  bool are_slices = false;
};

void run_forget(const CommonOptions& common, const ForgetOptions& options) {
  ApiClient client = common.make_client();
  // All names are resolved first, so that an unknown name leaves the registry unchanged.
  std::map<std::string, bool> is_alive_by_id;
  for (const std::string& name : options.names) {
    if (options.are_slices) {
      const SliceInfo slice = client.get_slice(name).decode();
      is_alive_by_id[slice.id] = slice.alive_host_count > 0;
    } else {
      const HostInfo host = client.get_host(name).decode();
      is_alive_by_id[host.report.host_id] = host.state == HostState::kAlive;
    }
  }
  Json forgotten_ids = Json::array();
  for (const auto& [id, is_alive] : is_alive_by_id) {
    options.are_slices ? client.forget_slice(id) : client.forget_host(id);
    forgotten_ids.push_back(id);
    if (!common.use_json)
      fmt::print("Forgot {}.{}\n", apply_style(id),
                 is_alive ? " An agent is still running there, and will report again." : "");
  }
  if (common.use_json) print_json({{"forgotten", forgotten_ids}});
}

}  // namespace

void add_forget_command(CommandLine& line) {
  auto [command, options] =
      line.add_command({"forget", "Remove hosts from the registry; a host whose agent is running registers again",
                        "forget --slice train-a"},
                       run_forget);
  add_required_argument(command, "ID", options.names, "Host ids or host names");
  command.add_flag("--slice", options.are_slices, "Treat the names as slices, and remove all their hosts");
}

}  // namespace slicewatch
