#include "config/program.h"

#include <grp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "os/log.h"
#include "util/error.h"
#include "util/text.h"

namespace slicewatch {

void run_program(std::string_view name, int failure_status, const std::function<int()>& body) {
  int status = failure_status;
  try {
    status = body();
  } catch (const InputError& error) {
    log_line(Severity::kError, name, error.what());
    status = kExitBadInput;
  } catch (const std::exception& error) {
    log_line(Severity::kError, name, error.what());
  }
  exit_now(status);
}

void exit_now(int status) {
  if (std::fflush(stdout) != 0) {
    log_line(Severity::kError, "error", "cannot write the output: " + get_errno_message());
    status = kExitUnavailable;
  }
  std::quick_exit(status);
}

void parse_command_line(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", "slicewatch " SLICEWATCH_VERSION);
  // Used by packaging. The empty group hides the flag from --help.
  const auto print_manual = [&] { throw CLI::CallForVersion(format_manual_page(app, SLICEWATCH_VERSION), 0); };
  app.add_flag_callback("--man-page", print_manual)->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::ostringstream error_output;
    const int status = app.exit(error, std::cout, error_output);
    // A line-wrapped join string becomes several arguments, and only the first has the prefix that redaction needs.
    const bool has_secret =
        std::any_of(argv, argv + argc, [](std::string_view argument) { return argument.starts_with(kJoinPrefix); });
    std::cerr << (has_secret && status != 0
                      ? "Invalid arguments (hidden: they contain a secret). Quote the join string; see --help.\n"
                      : redact_secrets(error_output.str()));
    exit_now(status == 0 ? kExitSuccess : kExitBadInput);
  }
}

SettingSources parse_service_flags(const std::string& name, const std::string& description, const Path& default_file,
                                   const std::vector<Setting>& settings, int argc, char** argv,
                                   const std::vector<ServiceCommand>& commands) {
  // Ignoring SIGPIPE and SIGXFSZ turns a closed peer or a file size limit into an ordinary write error.
  // SIGHUP is ignored until the event loop installs the reload handler.
  for (const int signal_number : {SIGPIPE, SIGXFSZ, SIGHUP}) static_cast<void>(std::signal(signal_number, SIG_IGN));

  SettingSources sources{.default_file = default_file};
  CLI::App app(description, name);
  app.footer("Flags override environment variables, which override the file. SIGHUP reloads the file.");
  const auto store_file = [&](const std::string& file) { sources.explicit_file = file; };
  app.add_option_function<std::string>("--config", store_file,
                                       fmt::format("Settings in TOML (default {})", default_file.string()))
      ->type_name("FILE");
  app.add_flag("--check", sources.check_only, "Validate the settings and exit");
  for (const Setting& setting : settings) {
    if (setting.help.empty()) continue;
    if (setting.negated_flag) {
      app.add_flag_callback(
          "--no-" + setting.key, [&] { sources.flags[setting.key] = "false"; },
          fmt::format("{} [{}=false]", setting.help, get_variable_name(setting)));
      continue;
    }
    const auto store_value = [&](const std::string& value) { sources.flags[setting.key] = value; };
    const std::string help = fmt::format("{} [{}]", setting.help, get_variable_name(setting));
    app.add_option_function<std::string>(get_flag_name(setting), store_value, help)->type_name(setting.value_name);
  }
  for (const ServiceCommand& command : commands) {
    CLI::App* subcommand = app.require_subcommand(0, 1)->add_subcommand(command.name, command.help)->fallthrough();
    subcommand->footer("Uses the same flags and settings as the service to locate the store.");
    subcommand->callback([&] { sources.command = command.name; });
    if (command.takes_file) subcommand->add_option("FILE", sources.command_file, "The backup file")->required();
    if (!command.flag_name.empty())
      subcommand->add_flag(command.flag_name, sources.has_command_flag, command.flag_help);
  }
  parse_command_line(app, argc, argv);
  return sources;
}

std::size_t raise_descriptor_limit() {
  rlimit limit{1024, 1024};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised_limit{limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised_limit) == 0 ? limit.rlim_max : limit.rlim_cur;
}

void switch_to_file_owner(const Path& path) {
  struct stat file_status{};
  if (geteuid() != 0 || stat(path.c_str(), &file_status) != 0 || file_status.st_uid == 0) return;
  if (setgroups(0, nullptr) != 0 || setgid(file_status.st_gid) != 0 || setuid(file_status.st_uid) != 0)
    throw_errno("switch to the user that owns", path);
}

std::expected<void, std::string> reload_settings(const std::function<void()>& reload) {
  try {
    reload();
    log_info("reloaded the settings");
    return {};
  } catch (const std::runtime_error& error) {
    std::string error_message = fmt::format("keeping the old settings: {}", error.what());
    log_warning("{}", error_message);
    return std::unexpected(error_message);
  }
}

}  // namespace slicewatch
