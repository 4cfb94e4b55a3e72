// slices and hosts.

#include <ranges>

#include "cli/commands/command_line.h"
#include "cli/output/report_view.h"

namespace slicewatch {
namespace {

struct ListRow {
  int state_order;  // the worst state has the lowest value
  std::string_view state;
  std::string sort_key;  // orders the rows of one state
  std::vector<Cell> cells;
};

// Prints `rows` with the worst state first, followed by the total of each state.
void print_list(std::string_view noun, const FleetFilter& filter, Table table, std::vector<ListRow> rows) {
  if (rows.empty()) {
    fmt::print("No {}s {}.\n", noun, filter.empty() ? "are known to the registry" : "match");
    return;
  }
  std::ranges::sort(rows, [](const ListRow& a, const ListRow& b) {
    return a.state_order != b.state_order ? a.state_order < b.state_order : is_natural_less(a.sort_key, b.sort_key);
  });
  for (ListRow& row : rows) table.add_row(std::move(row.cells));
  table.print_rows();

  std::vector<std::string> totals;
  for (const auto group :
       rows | std::views::chunk_by([](const auto& a, const auto& b) { return a.state == b.state; })) {
    const Cell state = make_state_cell(group.front().state);
    totals.push_back(apply_style(fmt::format("{} {}", group.size(), state.text), state.style));
  }
  fmt::print("\n{}: {}\n", format_count(rows.size(), noun), fmt::join(totals, ", "));
}

void run_slices(const CommonOptions& common, const FleetFilter& filter) {
  ApiClient client = common.make_client();
  JsonList json_list;
  std::vector<ListRow> rows;
  const auto add_row = [&](const SliceInfo& slice) {
    const std::string_view state = to_string(slice.state);
    std::vector<Cell> cells{slice.name,
                            slice.scope,
                            slice.shape.pod_type,
                            slice.shape.topology.value_or(""),
                            fmt::format("{}/{}", slice.alive_host_count, slice.shape.host_count),
                            make_state_cell(state),
                            format_age(client.get_age(slice.since)),
                            slice.reasons.empty() ? "" : slice.summary};
    rows.push_back({static_cast<int>(slice.state), state, slice.name, std::move(cells)});
  };
  client.list_slices(filter, common.use_json ? ResultDetail::kFull : ResultDetail::kBrief,
                     common.make_visitor(json_list, add_row));
  const Table table({"SLICE", "SCOPE", "TYPE", "TOPOLOGY", "HOSTS", "STATE", "FOR", "REASON"});
  common.use_json ? json_list.print_items("slices") : print_list("slice", filter, table, std::move(rows));
}

ListRow make_host_row(const HostInfo& host) {
  const Report& report = host.report;
  std::vector<std::string> notes;
  if (is_simulated(report)) notes.emplace_back("simulated");
  if (report.maintenance != Maintenance::kNone)
    notes.push_back(fmt::format("maintenance: {}", to_string(report.maintenance)));
  for (const Mark& mark : report.marks) notes.push_back(fmt::format("marked {}", to_string(mark.state)));
  for (const Problem& problem : report.problems) notes.push_back(make_state_cell(problem.code).text);
  const std::string slice_name = report.slice ? report.slice->get_display_name() : "";
  const std::string worker_id = report.slice && report.slice->worker_id ? std::to_string(*report.slice->worker_id) : "";
  const std::string_view state = to_string(host.state);
  return {-static_cast<int>(host.state),
          state,
          fmt::format("{} {} {}", slice_name, worker_id, report.hostname),
          {report.hostname, report.host_id, report.address, make_state_cell(state), slice_name, worker_id,
           format_chip_summary(report), format_truncated_list(notes, 3)}};
}

void run_hosts(const CommonOptions& common, const FleetFilter& filter) {
  JsonList json_list;
  std::vector<ListRow> rows;
  const auto add_row = [&](const HostInfo& host) { rows.push_back(make_host_row(host)); };
  common.make_client().list_hosts(filter, common.make_visitor(json_list, add_row));
  const Table table({"HOST", "ID", "ADDRESS", "STATE", "SLICE", "WORKER", "CHIPS", "NOTE"});
  common.use_json ? json_list.print_items("hosts") : print_list("host", filter, table, std::move(rows));
}

}  // namespace

void add_list_commands(CommandLine& line) {
  auto [slices, slice_filter] =
      line.add_command({"slices", "List slices, least healthy first", "slices --type v5p --state ready"}, run_slices);
  add_filter_options(slices, slice_filter);
  add_string_option(slices, "--state", slice_filter.state, "STATE", "broken, uncertain, draining, in_use or ready");
  auto [hosts, host_filter] =
      line.add_command({"hosts", "List hosts, dead and silent hosts first", "hosts --state dead"}, run_hosts);
  add_filter_options(hosts, host_filter);
  add_string_option(hosts, "--state", host_filter.state, "STATE", "alive, silent or dead");
}

}  // namespace slicewatch
