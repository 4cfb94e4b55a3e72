#include <thread>

#include "cli/commands/command_line.h"
#include "cli/commands/local_agent.h"
#include "os/clock.h"

namespace slicewatch {
namespace {

// A long poll returns as soon as the goal is met, so this determines only how often progress is printed.
constexpr std::chrono::seconds kLongPollTimeout{2};

struct WaitOptions {
  std::optional<std::string> slice_name;
  FleetFilter filter;
  std::optional<int> min_count;
  std::optional<Millis> timeout;
  std::string config_path;
  bool require_ready = false;
};

struct PollResult {
  std::string message;
  bool is_reachable = true;  // false if the agent or the registry did not respond
  bool is_goal_met = false;
  SharedJson json;
};
// May block for up to `timeout` while the goal is not met.
using PollFunction = std::function<PollResult(std::chrono::seconds timeout)>;

std::string format_slice_state(const SliceInfo& slice) {
  return fmt::format("{} is {}: {}", slice.name, make_state_cell(to_string(slice.state)).text, slice.summary);
}

PollResult make_poll_result(const ApiResult<SliceInfo>& result, Goal goal) {
  const SliceInfo slice = result.decode();
  return {format_slice_state(slice), true, meets_goal(slice.state, goal), result.json};
}

PollFunction make_agent_poll(const WaitOptions& options, Goal goal) {
  return [settings = read_agent_settings(make_agent_setting_sources(options.config_path)),
          goal](auto timeout) -> PollResult {
    const std::string url = find_local_agent_url(settings);
    const auto status = fetch_agent_status(url, timeout >= kLongPollTimeout ? std::optional(goal) : std::nullopt);
    if (!status) return {"no agent responds at " + url + "; without an agent, specify a slice name or --type", false};
    if (status->slice) return make_poll_result(*status->slice, goal);
    if (status->report && !status->report->slice) {
      const auto& problems = status->report->problems;
      return {"this host is in no slice" + (problems.empty() ? "" : ": " + problems.back().message)};
    }
    return {status->error_message.empty() ? "the agent has no verdict from the registry" : status->error_message,
            false};
  };
}

PollResult poll_slice_count(ApiClient& client, const WaitOptions& options, Goal goal, std::chrono::seconds timeout) {
  const int min_count = options.min_count.value_or(1);
  const auto result = client.wait_for_slice_count(options.filter, goal, min_count, timeout);
  const SliceStateCounts counts = result.decode();
  const int count = counts.count_meeting_goal(goal);
  std::string message = fmt::format("{} {} of {} required", count, to_string(goal), min_count);
  FleetFilter worst_state_filter = options.filter;
  for (const auto state_name : get_enum_names(SliceState{})) {
    const auto state = parse_enum<SliceState>(state_name);
    if (counts.get_count(state) == 0 || meets_goal(state, goal)) continue;
    message += fmt::format(", {} {}", counts.get_count(state), make_state_cell(state_name).text);
    if (!worst_state_filter.state) worst_state_filter.state = state_name;
  }
  if (count < min_count && worst_state_filter.state) {
    if (const auto example = client.find_first_slice(worst_state_filter))
      message += "; " + format_slice_state(*example);
  }
  return {message, true, count >= min_count, result.json};
}

PollFunction make_registry_poll(const CommonOptions& common, const WaitOptions& options, Goal goal) {
  constexpr Millis kMargin{1000};
  const Millis request_timeout =
      std::min(options.timeout.value_or(Millis::max()), kLongPollTimeout + kMargin) + kMargin;
  const auto client = std::make_shared<ApiClient>(common.resolve_credentials(), request_timeout);
  return [client, options, goal](std::chrono::seconds timeout) -> PollResult {
    try {
      return options.slice_name ? make_poll_result(client->wait_for_slice(*options.slice_name, goal, timeout), goal)
                                : poll_slice_count(*client, options, goal, timeout);
    } catch (const NotFoundError& error) {
      return {error.what()};
    } catch (const RegistryError& error) {
      if (!error.is_retryable) throw;
      return {error.what(), false};
    }
  };
}

int run_wait(const CommonOptions& common, const WaitOptions& options) {
  using std::chrono::seconds;
  const bool counts_slices = options.min_count || !options.filter.empty();
  if (options.slice_name && counts_slices)
    throw InputError("specify either a slice name or filters and --count, not both");
  if (options.slice_name == "") throw InputError("the slice name is empty");
  const Goal goal = options.require_ready ? Goal::kReady : Goal::kIntact;
  const Time deadline = options.timeout ? get_monotonic_time() + *options.timeout : Time::max();
  const PollFunction poll =
      options.slice_name || counts_slices ? make_registry_poll(common, options, goal) : make_agent_poll(options, goal);

  std::string last_message;
  Time poll_time = get_monotonic_time();
  PollResult result = poll(seconds(0));
  while (!result.is_goal_met && get_monotonic_time() < deadline) {
    if (std::exchange(last_message, result.message) != result.message) print_notice("waiting: " + last_message);
    // Limits the request rate when polls do not block: in the last second, or while the server is unreachable.
    std::this_thread::sleep_for(poll_time + Millis(result.is_reachable ? 50 : 250) - get_monotonic_time());
    poll_time = get_monotonic_time();
    result = poll(std::clamp(std::chrono::floor<seconds>(deadline - poll_time), seconds(0), kLongPollTimeout));
  }
  if (common.use_json) print_json(result.json ? *result.json : Json{{"error", result.message}});
  if (result.is_goal_met && !common.use_json) fmt::print("{}\n", apply_style(result.message));
  if (result.is_goal_met) return kExitSuccess;
  print_notice("timed out: " + result.message);
  return result.is_reachable ? kExitFailure : kExitUnavailable;
}

}  // namespace

void add_wait_command(CommandLine& line) {
  auto [command, options] = line.add_command(
      {"wait", "Wait until slices are intact (healthy) or ready", "wait --type v5p-32 --count 2 --ready --timeout 10m"},
      run_wait);
  add_string_option(command, "NAME", options.slice_name, "",
                    "Slice name or id (default without filters: this host's slice)");
  command.add_flag("--ready", options.require_ready, "Wait until the slices are also idle and unreserved");
  add_filter_options(command, options.filter);
  add_int_option(command, "--count", options.min_count, 1, kMaxWorkerId,
                 "Number of matching slices to wait for (default 1)");
  add_parsed_option(command, "--timeout", options.timeout, "DURATION", "Exit 1 after this time (default: no timeout)",
                    parse_duration);
  add_agent_config_option(command, options.config_path);
}

}  // namespace slicewatch
