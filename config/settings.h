#pragma once

#include <map>
#include <string>

#include "os/settings_file.h"

namespace slicewatch {

Path parse_path(std::string_view text);

std::string get_flag_name(const Setting& setting);
std::string get_variable_name(const Setting& setting);

// The parsed command line of a service, retained so that the settings can be reloaded.
struct SettingSources {
  Path default_file;  // read if it exists and `explicit_file` is empty
  Path explicit_file;
  std::map<std::string, std::string> flags;  // by key
  bool check_only = false;
  std::string command;  // the subcommand; empty to run the service
  std::string command_file;
  bool has_command_flag = false;
};

// Returns an empty path if there is no settings file.
Path find_settings_file(const SettingSources& sources);

// Flags override environment variables, which override the file. Throws an InputError that names the value's source.
void apply_settings(const std::vector<Setting>& settings, const SettingSources& sources);

}  // namespace slicewatch
