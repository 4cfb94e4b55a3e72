#include "agent/collect/probe_schedule.h"
#include "agent/settings.h"
#include "cli/commands/command_line.h"
#include "cli/output/report_view.h"
#include "protocol/report_json.h"

namespace slicewatch {
namespace {

void run_probe(const CommonOptions& common, const std::string& config_path) {
  const SharedAssessment assessment = run_probes_once(read_agent_settings(make_agent_setting_sources(config_path)));
  common.use_json ? print_json(report_to_json(assessment->report)) : print_report(assessment->report);
}

}  // namespace

void add_probe_command(CommandLine& line) {
  auto [command, config_path] = line.add_command(
      {"probe", "Print this host's report, without an agent or registry", "probe --json", false}, run_probe);
  add_agent_config_option(command, config_path);
}

}  // namespace slicewatch
