#include <ranges>
#include <set>

#include "cli/commands/command_line.h"
#include "cli/output/event_view.h"

namespace slicewatch {
namespace {

// With more rows, the headline would scroll off the screen.
constexpr std::size_t kMaxSliceRows = 16;
constexpr std::size_t kMaxHistoryRows = 30;

struct SliceOptions {
  std::string name;
  bool show_all = false;
  bool show_history = false;
};

void print_omitted_count(std::size_t count, std::string_view noun) {
  if (count > 0) fmt::print("{} not shown; --all lists them\n", format_count(count, noun));
}

void print_slice(const SliceInfo& slice, const ApiClient& client, bool show_all) {
  const Cell state = make_state_cell(to_string(slice.state));
  fmt::print("{} for {}: {}\n\n", apply_style(state.text, state.style), format_age(client.get_age(slice.since)),
             apply_style(slice.summary));
  Table details;
  details.add_row({"Slice", slice.name + (slice.is_simulated ? " (simulated)" : "")});
  details.add_row({"Id", slice.id});
  details.add_row({"Scope", slice.scope});
  details.add_row({"Shape", slice.shape.to_string()});
  details.print_rows();

  const std::size_t max_rows = show_all ? std::max(slice.reasons.size(), slice.hosts.size()) : kMaxSliceRows;
  if (slice.reasons.size() > 1) {
    Table reasons({"REASON", "FOR", "MESSAGE"});
    for (const auto& reason : slice.reasons | std::views::take(max_rows))
      reasons.add_row({reason.code, format_age(client.get_age(reason.since)), reason.message});
    fmt::print("\n");
    reasons.print_rows();
    print_omitted_count(slice.reasons.size() - std::min(slice.reasons.size(), max_rows), "reason");
  }

  // If the hosts do not fit, only the hosts that a reason names are shown.
  const auto faulty_ids =
      slice.reasons | std::views::transform(&SliceInfo::Reason::host_id) | std::ranges::to<std::set>();
  Table hosts({"WORKER", "HOST", "ADDRESS", "STATE", "ID"});
  std::size_t row_count = 0;
  for (const auto& host : slice.hosts) {
    if (row_count == max_rows || (slice.hosts.size() > max_rows && !faulty_ids.contains(host.id))) continue;
    hosts.add_row({host.worker_id ? std::to_string(*host.worker_id) : "", host.hostname, host.address,
                   make_state_cell(to_string(host.state)), host.id});
    ++row_count;
  }
  fmt::print("\n");
  if (row_count > 0) hosts.print_rows();
  print_omitted_count(slice.hosts.size() - row_count, "host");
}

void print_slice_history(const SliceHistoryInfo& history, const ApiClient& client, bool show_all) {
  fmt::print("{} over the last {}\n\n", apply_style(history.name), format_age(client.get_age(history.start_time)));
  Table states({"STATE", "SHARE", "TIME"});
  for (const auto& [state, duration, fraction] : history.states)
    states.add_row({make_state_cell(to_string(state)), fmt::format("{:.1f}%", 100 * fraction), format_age(duration)});
  states.print_rows();

  Table culprits({"BROKEN BY", "TIMES", "ID"});
  for (const auto& host : history.culprits)
    culprits.add_row({host.hostname, std::to_string(host.break_count), host.host_id});
  fmt::print("\n");
  culprits.print_rows("No host has broken it.");
  fmt::print("\n");
  const std::size_t omitted_count =
      show_all ? 0 : history.events.size() - std::min(history.events.size(), kMaxHistoryRows);
  print_omitted_count(omitted_count, "earlier event");
  for (const EventInfo& event : history.events | std::views::drop(omitted_count)) print_event(event);
}

int run_slice(const CommonOptions& common, const SliceOptions& options) {
  if (options.name.empty()) throw InputError("the slice name is empty");
  ApiClient client = common.make_client();
  if (options.show_history) {
    common.print_result(client.get_slice_history(options.name), [&](const SliceHistoryInfo& history) {
      print_slice_history(history, client, options.show_all);
    });
    return kExitSuccess;
  }
  const auto result = client.get_slice(options.name);
  const SliceInfo slice = result.decode();
  common.use_json ? print_json(*result.json) : print_slice(slice, client, options.show_all);
  return is_intact(slice.state) ? kExitSuccess : kExitFailure;
}

}  // namespace

void add_slice_command(CommandLine& line) {
  auto [command, options] = line.add_command(
      {"slice", "Show a slice's state and its causes; exits 1 unless it is intact (healthy)", "slice train-a"},
      run_slice);
  add_required_argument(command, "NAME", options.name, "Slice name or id");
  command.add_flag("--all", options.show_all, "Show all hosts, reasons and events instead of truncating the lists");
  command.add_flag("--history", options.show_history,
                   "Show its events, time in each state, and the hosts that broke it");
}

}  // namespace slicewatch
