#include "cli/commands/command_line.h"
#include "cli/output/report_view.h"

namespace slicewatch {
namespace {

void run_host(const CommonOptions& common, const std::string& name) {
  ApiClient client = common.make_client();
  common.print_result(client.get_host(name), [&](const HostInfo& host) {
    Cell state = make_state_cell(to_string(host.state));
    if (host.state != HostState::kAlive)
      state.text += fmt::format(", no heartbeat for {}; below is its last report",
                                format_age(client.get_age(host.last_heartbeat_time)));
    Table leading_rows;
    leading_rows.add_row({"State", state});
    if (!host.reservation_id.empty()) leading_rows.add_row({"Reserved by", host.reservation_id});
    if (const auto& cordon = host.cordon) {
      leading_rows.add_row({"Cordoned", fmt::format("for {} by {}: {}", format_age(client.get_age(cordon->since)),
                                                    cordon->author, cordon->reason)});
    }
    print_report(host.report, std::move(leading_rows));
  });
}

}  // namespace

void add_host_command(CommandLine& line) {
  auto [command, name] =
      line.add_command({"host", "Show a host's state, chips and labels", "host train-a-w-0"}, run_host);
  add_required_argument(command, "ID", name, "Host id or host name");
}

}  // namespace slicewatch
