#include "cli/commands/command_line.h"

#include "config/settings.h"
#include "os/log.h"
#include "os/secrets.h"
#include "transport/certificates.h"
#include "transport/url.h"

namespace slicewatch {
namespace {

std::optional<RegistryCredentials> read_cli_toml(const RegistryCredentials& resolved) {
  const auto directory = find_user_config_directory();
  if (!directory) return std::nullopt;
  RegistryCredentials configured;
  Path token_file;
  apply_settings({{"registry", make_setter(configured.urls, parse_server_urls)},
                  {"token_file", make_setter(token_file, parse_path)},
                  {"pin", make_setter(configured.pin, parse_pin)}},
                 {.default_file = *directory / "cli.toml"});
  if (resolved.token.empty() && !token_file.empty()) configured.token = read_secret(token_file);
  // Without the key "registry", the file applies to the URLs from a source of higher precedence.
  if (configured.urls.empty()) configured.urls = resolved.urls;
  return configured;
}

void print_command_help(const CLI::App& root, const std::vector<std::string>& names) {
  const CLI::App* command = &root;
  std::string usage_name = root.get_name();
  for (const std::string& name : names) {
    const auto matches = command->get_subcommands([&](const CLI::App* child) { return child->get_name() == name; });
    if (matches.empty())
      throw InputError("{} has no command {}: `slicewatch help` lists the commands", usage_name, quote_text(name));
    command = matches.front();
    usage_name += ' ' + name;
  }
  fmt::print("{}", root.get_formatter()->make_help(command, usage_name, CLI::AppFormatMode::Normal));
}

}  // namespace

RegistryCredentials CommonOptions::resolve_credentials() const {
  return resolve_user_credentials(credential_flags, read_cli_toml);
}

CommandLine::CommandLine() {
  root_.footer(
      "Exit status: 0 success; 1 not found, not met or timed out; 2 invalid input; 3 registry unreachable or access "
      "denied.");
  root_.require_subcommand(0, 1);
  add_common_flags(root_, true);
  const auto add_group = [&](const char* heading, std::initializer_list<void (*)(CommandLine&)> add_functions) {
    group_ = heading;
    for (const auto add_commands : add_functions) add_commands(*this);
  };
  add_group("Inspect the fleet", {add_list_commands, add_slice_command, add_host_command, add_capacity_command,
                                  add_events_command, add_wait_command, add_page_command});
  add_group("Run jobs and reserve slices", {add_run_command, add_reservation_commands, add_shape_command});
  add_group("Request CPUs, memory and chips", {add_request_commands, add_demand_command});
  add_group("Diagnose and maintain hosts",
            {add_doctor_command, add_probe_command, add_cordon_commands, add_forget_command});
  add_group("Manage access", {add_token_commands, add_join_command});
  add_group("Other commands", {add_export_commands, add_simulate_command});
  CLI::App& help = add_parser({"help", "List the commands, or show a command's options and example", "help run"});
  add_required_argument(help, "COMMAND", help_arguments_, "Command name")->required(false);
  help.callback([this] { run_selected_ = [this] { print_command_help(root_, help_arguments_); }; });
}

CLI::App& CommandLine::add_parser(const CommandSpec& spec) {
  return *(spec.parent ? *spec.parent : root_)
              .add_subcommand(spec.name, spec.summary)
              ->group(spec.parent ? "Subcommands" : group_)
              ->footer(fmt::format("Example: slicewatch {}", spec.example));
}

void CommandLine::add_common_flags(CLI::App& command, bool uses_registry) {
  command.add_flag("--json", common_.use_json, "Print JSON");
  if (!uses_registry) return;
  CredentialFlags& flags = common_.credential_flags;
  add_string_option(command, "--registry", flags.registry, "URL[,URL]",
                    "Registry URLs (default: SLICEWATCH_REGISTRY, cli.toml, the join string, the local registry)");
  add_string_option(command, "--token-file", flags.token_file, "FILE",
                    "File with the token (default: SLICEWATCH_TOKEN, then the same sources)");
  add_string_option(command, "--pin", flags.pin, "PIN",
                    "Hash of the registry's TLS public key (default: SLICEWATCH_PIN, then the same sources)");
}

int CommandLine::run_command(int argc, char** argv) {
  parse_command_line(root_, argc, argv);
  if (!run_selected_) {
    fmt::print(stderr, "{}", root_.help());
    return kExitBadInput;
  }
  try {
    run_selected_();
    return exit_status_;
  } catch (const NotFoundError& error) {
    log_line(Severity::kError, "slicewatch", error.what());
    return kExitFailure;
  }
}

CLI::Option* add_repeated_option(CLI::App& command, const char* name, std::vector<std::string>& values,
                                 const char* value_name, const std::string& help) {
  return command.add_option(name, values, help)->type_name(value_name)->allow_extra_args(false);
}

void add_filter_options(CLI::App& command, FleetFilter& filter, const char* subcluster_help) {
  add_string_option(command, "--type", filter.type, "TYPE", "Generation or pod type, such as v5p, v6e-16 or h100-8");
  add_string_option(command, "--topology", filter.topology, "TOPOLOGY", "Chip topology, such as 2x2x4");
  add_string_option(command, "--subcluster", filter.subcluster, "NAME", subcluster_help);
  add_string_option(command, "--selector,-l", filter.selector, "SELECTOR",
                    "Label selector, such as 'a=b,c!=d,e in (f,g)'");
}

void add_agent_config_option(CLI::App& command, std::string& path) {
  add_string_option(command, "--config", path, "FILE", "Agent settings file (default /etc/slicewatch/agent.toml)");
}

}  // namespace slicewatch
