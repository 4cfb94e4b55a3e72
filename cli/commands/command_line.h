#pragma once

// Declarations for all command files. A command's function returns the exit status, or void for status 0. It may throw
// NotFoundError (status 1), InputError (status 2) or any other exception (status 3).

#include <CLI/CLI.hpp>

#include "cli/output/terminal.h"
#include "client/api_client.h"
#include "client/credentials.h"
#include "config/program.h"
#include "protocol/json_builder.h"

namespace slicewatch {

struct CommonOptions {
  bool use_json = false;
  CredentialFlags credential_flags;

  RegistryCredentials resolve_credentials() const;
  ApiClient make_client() const { return ApiClient(resolve_credentials()); }

  // Prints the registry's JSON with --json, and otherwise calls `print_text` with the decoded value.
  template <typename Value, typename Print>
  void print_result(const ApiResult<Value>& result, const Print& print_text) const {
    use_json ? print_json(*result.json) : print_text(result.decode());
  }
  // Returns a ResultVisitor that fills `json_list` with --json, and otherwise calls `visit` with the decoded value.
  template <typename Visit>
  auto make_visitor(JsonList& json_list, Visit visit) const {
    return [this, &json_list, visit](const auto& result) {
      use_json ? json_list.add_item(*result.json) : visit(result.decode());
    };
  }
};

struct CommandSpec {
  const char* name;
  const char* summary;
  const char* example;        // a shell command line without the leading "slicewatch "
  bool uses_registry = true;  // adds --registry, --token-file and --pin
  CLI::App* parent = nullptr;
};

struct NoOptions {};

class CommandLine {
 public:
  CommandLine();

  // Returns the command's parser, and the options that `run` will receive, for the caller to declare the flags.
  template <typename Status, typename Options>
  std::pair<CLI::App&, Options&> add_command(const CommandSpec& spec,
                                             Status (*run)(const CommonOptions&, const Options&)) {
    const auto options = std::make_shared<Options>();
    const auto run_with_options = [this, run, options] {
      if constexpr (std::is_void_v<Status>) {
        run(common_, *options);
      } else {
        exit_status_ = run(common_, *options);
      }
    };
    CLI::App& command = *add_parser(spec).callback([this, run_with_options] { run_selected_ = run_with_options; });
    add_common_flags(command, spec.uses_registry);
    return {command, *options};
  }
  // Adds only the name and help text, as for the parent of subcommands.
  CLI::App& add_parser(const CommandSpec& spec);
  CLI::App& get_root_parser() { return root_; }
  int run_command(int argc, char** argv);

 private:
  void add_common_flags(CLI::App& command, bool uses_registry);

  CLI::App root_{"Reports which accelerator slices are intact, which are ready, and what is wrong with the others.",
                 "slicewatch"};
  std::string group_;  // the heading in --help for the commands that are added next
  CommonOptions common_;
  std::vector<std::string> help_arguments_;
  std::function<void()> run_selected_;
  int exit_status_ = kExitSuccess;
};

// Adds an option whose value is stored as `parse(text)`. An InputError from `parse` is prefixed with `name`.
template <typename Target, typename Parse>
CLI::Option* add_parsed_option(CLI::App& command, const char* name, Target& target, const char* value_name,
                               const std::string& help, Parse parse) {
  CLI::callback_t store_value = [&target, name, parse](const CLI::results_t& values) {
    target = with_error_context(name, [&] { return parse(values.front()); });
    return true;
  };
  return command.add_option(name, std::move(store_value), help)->type_name(value_name);
}

// A `name` without dashes declares a positional argument. Unlike CLI11's conversion, this function keeps an empty
// string.
template <typename Target>
CLI::Option* add_string_option(CLI::App& command, const char* name, Target& target, const char* value_name,
                               const std::string& help) {
  return add_parsed_option(command, name, target, value_name, help, std::identity());
}

template <typename Target>
CLI::Option* add_int_option(CLI::App& command, const char* name, Target& target, int min_value, int max_value,
                            const std::string& help) {
  return add_parsed_option(command, name, target, "N", help,
                           [=](std::string_view text) { return parse_int(text, min_value, max_value); });
}

template <typename Target>
CLI::Option* add_required_argument(CLI::App& command, const char* name, Target& target, const std::string& help) {
  return command.add_option(name, target, help)->type_name("")->required();
}

CLI::Option* add_repeated_option(CLI::App& command, const char* name, std::vector<std::string>& values,
                                 const char* value_name, const std::string& help);
void add_filter_options(CLI::App& command, FleetFilter& filter,
                        const char* subcluster_help = "Only this subcluster; \"\" selects hosts without one");
void add_agent_config_option(CLI::App& command, std::string& path);

// Each is defined in its command's file, and called by CommandLine's constructor.
void add_capacity_command(CommandLine& line);
void add_cordon_commands(CommandLine& line);
void add_demand_command(CommandLine& line);
void add_doctor_command(CommandLine& line);
void add_events_command(CommandLine& line);
void add_export_commands(CommandLine& line);
void add_forget_command(CommandLine& line);
void add_host_command(CommandLine& line);
void add_host_export_commands(CommandLine& line, CLI::App& parent);
void add_join_command(CommandLine& line);
void add_list_commands(CommandLine& line);
void add_page_command(CommandLine& line);
void add_probe_command(CommandLine& line);
void add_request_commands(CommandLine& line);
void add_reservation_commands(CommandLine& line);
void add_run_command(CommandLine& line);
void add_shape_command(CommandLine& line);
void add_simulate_command(CommandLine& line);
void add_slice_command(CommandLine& line);
void add_token_commands(CommandLine& line);
void add_wait_command(CommandLine& line);

}  // namespace slicewatch
