#pragma once

#include <string>
#include <vector>

#include "agent/collect/probe_schedule.h"
#include "config/settings.h"
#include "transport/url.h"

namespace slicewatch {

struct AgentSettings : ProbeSettings {
  std::vector<std::string> registries;
  Path token_file;
  std::string pin;
  Path join_file = "/etc/slicewatch/join";
  ListenAddress listen{"127.0.0.1", 7421};
  bool metrics = true;
  Path nfd_file;
};

SettingSources parse_agent_flags(int argc, char** argv);
// For commands whose only flag is --config. An empty `file` selects the default file.
SettingSources make_agent_setting_sources(const Path& file);
// Throws InputError.
AgentSettings read_agent_settings(const SettingSources& sources);

}  // namespace slicewatch
