#include "config/settings.h"

#include <algorithm>

#include "os/state_dir.h"
#include "util/error.h"
#include "util/text.h"

namespace slicewatch {

Path parse_path(std::string_view text) {
  if (text.empty()) throw InputError("the path is empty");
  return text;
}

std::string get_flag_name(const Setting& setting) {
  std::string flag = "--" + setting.key;
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string get_variable_name(const Setting& setting) {
  return setting.variable.empty() ? "SLICEWATCH_" + to_upper(setting.key) : setting.variable;
}

Path find_settings_file(const SettingSources& sources) {
  if (!sources.explicit_file.empty()) return sources.explicit_file;
  std::error_code ignored;
  return std::filesystem::exists(sources.default_file, ignored) ? sources.default_file : Path();
}

void apply_settings(const std::vector<Setting>& settings, const SettingSources& sources) {
  if (const Path file = find_settings_file(sources); !file.empty()) apply_settings_file(settings, file);
  for (const Setting& setting : settings) {
    if (setting.help.empty()) continue;
    const std::string variable = get_variable_name(setting);
    const auto flag = sources.flags.find(setting.key);
    if (flag != sources.flags.end()) {
      with_error_context(get_flag_name(setting), [&] { setting.apply(trim(flag->second)); });
    } else if (const std::string value = get_environment_variable(variable.c_str()); !trim(value).empty()) {
      with_error_context(variable, [&] { setting.apply(trim(value)); });
    }
  }
}

}  // namespace slicewatch
