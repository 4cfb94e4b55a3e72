#include <unistd.h>

#include <thread>

#include "agent/credential_finder.h"
#include "cli/commands/command_line.h"
#include "cli/commands/local_agent.h"
#include "os/clock.h"
#include "os/log.h"
#include "os/state_dir.h"

namespace slicewatch {
namespace {

// An agent's first report can be delayed by 8 s if a probe is stalled.
constexpr std::chrono::seconds kAgentConnectTimeout{15};

struct JoinOptions {
  std::vector<std::string> fragments;  // the shell splits a line-wrapped string that is pasted without quotes
  std::string input_path, config_path;
};

std::string read_join_input(const JoinOptions& options) {
  if (!options.input_path.empty()) return read_input_file(options.input_path);
  std::string text = fmt::to_string(fmt::join(options.fragments, ""));
  if (!options.fragments.empty()) return text == "-" ? read_standard_input() : text;
  text = get_environment_variable(kJoinVariable);
  if (text.empty())
    throw InputError("pass the string from `slicewatch join-token` as an argument, with --file, or in {}",
                     kJoinVariable);
  return text;
}

// Returns the token's name.
std::string verify_credentials(const RegistryCredentials& credentials) {
  try {
    return ApiClient(credentials).get_current_token().decode().name;
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}. Nothing was changed", error.what()));
  }
}

void write_join_file(const Path& path, const JoinCredentials& join) {
  try {
    // The agent's directory also holds its settings, which must remain readable by all users.
    const Path directory = std::filesystem::absolute(path).parent_path();
    join.role == Role::kAgent ? static_cast<void>(std::filesystem::create_directories(directory))
                              : make_private_directory(directory);
    write_private_file(path, encode_join_string(join) + '\n');
  } catch (const std::system_error& error) {
    const bool needs_root = error.code() == std::errc::permission_denied && geteuid() != 0;
    throw InputError("{}{}", error.what(), needs_root && join.role == Role::kAgent ? ": use sudo" : "");
  }
}

// Rejects root on a machine that runs a service. On the registry's machine the file would override the local admin
// token, and a command that is run on every host would leave a person's token on all of them.
Path get_user_join_path(Role role) {
  const auto directory = find_user_config_directory();
  if (!directory) throw InputError("no directory in which to save the join string: set HOME or XDG_CONFIG_HOME");
  const bool has_agent = geteuid() == 0 && read_published_url(get_default_state_dir("agent"));
  if (!has_agent && (geteuid() != 0 || !read_published_url(get_default_state_dir("registry"))))
    return *directory / "join";
  throw InputError("this string is for a person with the role {}, not for root on {}", to_string(role),
                   has_agent ? "a host: for the agent, create a string with --role agent; for yourself, omit sudo"
                             : "the registry's machine, where root needs no join string: omit sudo");
}

// Returns the host id once the agent reports with `credentials`, or std::nullopt if no agent is running.
std::optional<std::string> wait_for_agent(const AgentSettings& settings, const RegistryCredentials& credentials) {
  const Time deadline = get_monotonic_time() + kAgentConnectTimeout;
  while (const auto status = fetch_agent_status(find_local_agent_url(settings))) {
    const bool uses_credentials = status->credentials_fingerprint == compute_credentials_fingerprint(credentials);
    if (uses_credentials && status->is_connected && status->report) return status->report->host_id;
    if (get_monotonic_time() > deadline) {
      std::string cause = fmt::format("still reports to {}, as set by its flags or variables", status->registry_url);
      if (!status->warning.empty()) cause = "does not use it: " + status->warning;
      if (uses_credentials || !status->is_connected) cause = "does not report: " + status->error_message;
      throw std::runtime_error("the string is saved, but the agent " + cause);
    }
    std::this_thread::sleep_for(Millis(50));
  }
  return std::nullopt;
}

int run_join(const CommonOptions& common, const JoinOptions& options) {
  const JoinCredentials join = parse_join_string(read_join_input(options));
  const bool is_for_agent = join.role == Role::kAgent;
  const AgentSettings settings =
      is_for_agent ? read_agent_settings(make_agent_setting_sources(options.config_path)) : AgentSettings{};
  const Path path = is_for_agent ? settings.join_file : get_user_join_path(join.role);
  if (!settings.registries.empty())
    throw InputError("the agent's setting \"registry\" takes precedence over a join string: remove the setting first");
  // Verified before it is saved, so that an invalid string never replaces a valid one.
  const std::string token_name = verify_credentials(join.credentials);
  write_join_file(path, join);

  const std::string urls = fmt::to_string(fmt::join(join.credentials.urls, ", "));
  std::optional<std::string> host_id;
  std::string message = fmt::format("Commands now use {} as the {} {}.", urls, to_string(join.role), token_name);
  if (is_for_agent) {
    host_id = wait_for_agent(settings, join.credentials);
    message = host_id ? fmt::format("This host reports to {} as {}.", urls, *host_id)
                      : fmt::format("Saved in {}, but no agent is running: see `systemctl status slicewatch-agent`.",
                                    path.string());
  } else if (CommonOptions().resolve_credentials() != join.credentials) {
    message = fmt::format("Saved in {}.", path.string());
    log_warning("SLICEWATCH_ variables or cli.toml set another registry or token, and take precedence over this file");
  }
  const Json result{{"registry", join.credentials.urls},
                    {"role", to_string(join.role)},
                    {"name", token_name},
                    {"file", path.string()},
                    {"host_id", to_nullable_json(host_id)}};
  common.use_json ? print_json(result) : fmt::print("{}\n", apply_style(message));
  return is_for_agent && !host_id ? kExitFailure : kExitSuccess;
}

}  // namespace

void add_join_command(CommandLine& line) {
  auto [command, options] =
      line.add_command({"join", "Verify a join string, and save it for this host's agent or for your user",
                        "join --file join-string.txt", false},
                       run_join);
  add_required_argument(command, "STRING", options.fragments,
                        "Output of join-token; - reads stdin (default: SLICEWATCH_JOIN)")
      ->required(false);
  add_string_option(command, "--file", options.input_path, "FILE", "Read the string from this file")
      ->excludes("STRING");
  add_agent_config_option(command, options.config_path);
}

}  // namespace slicewatch
