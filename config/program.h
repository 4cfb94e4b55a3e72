#pragma once

#include <expected>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace slicewatch {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitUnavailable = 3;

// Runs `body` and exits without joining threads, which may be blocked in a driver or a DNS lookup. Logs an exception
// and exits with kExitBadInput for an InputError, or with `failure_status` for any other.
[[noreturn]] void run_program(std::string_view name, int failure_status, const std::function<int()>& body);
[[noreturn]] void exit_now(int status);

// Adds --version and parses `argv`. Exits after printing help or a usage error.
void parse_command_line(CLI::App& app, int argc, char** argv);
// Returns a man page in roff, generated from the same declarations as --help.
std::string format_manual_page(const CLI::App& app, std::string_view version);

// A maintenance subcommand of a service, which uses the service's settings.
struct ServiceCommand {
  std::string name;
  std::string help;
  std::string flag_name;
  std::string flag_help;
  bool takes_file = true;
};

// Parses --config, --check and a flag for each setting with help text. Exits after printing help or a usage error.
SettingSources parse_service_flags(const std::string& name, const std::string& description, const Path& default_file,
                                   const std::vector<Setting>& settings, int argc, char** argv,
                                   const std::vector<ServiceCommand>& commands = {});

// Raises the soft RLIMIT_NOFILE (typically 1,024) to the hard limit. Returns the resulting limit.
std::size_t raise_descriptor_limit();
// If running as root, switches to the owner of `path`, so that the service can read the files created there. Throws
// std::system_error.
void switch_to_file_owner(const Path& path);

// Calls `reload` and logs the result. Returns the error message if `reload` throws.
std::expected<void, std::string> reload_settings(const std::function<void()>& reload);

}  // namespace slicewatch
