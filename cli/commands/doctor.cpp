#include "agent/collect/probe_schedule.h"
#include "agent/credential_finder.h"
#include "agent/report/host_id.h"
#include "cli/commands/command_line.h"
#include "cli/commands/local_agent.h"
#include "cli/output/report_view.h"
#include "client/host_reporter.h"
#include "probes/system/system.h"
#include "protocol/report_json.h"

namespace slicewatch {
namespace {

constexpr Millis kDoctorRequestTimeout{3000};

struct Diagnosis {
  bool is_accepted = false;     // by the registry
  std::string registry_detail;  // the evidence for `is_accepted`, or the error message
  std::vector<Problem> findings;
};

// Returns the recommended action for a finding with `code`.
std::string_view get_advice(std::string_view code) {
  static const std::map<std::string_view, std::string_view> kAdvice{
      {"agent_differs",
       "The agent has other flags, variables or permissions than this shell, or has not reloaded. Compare them, then "
       "send it SIGHUP or restart it."},
      {"agent_not_running",
       "Start slicewatch-agent. If it runs on another address, give doctor its settings with --config."},
      {"devices_unreadable", "Check that /sys is mounted and readable."},
      {"fabric_limited", "Jobs run, but slower. Check the NVLink switches' health."},
      {"fabric_split", "Check the fabric manager's partitions: all GPUs of a tray belong in one."},
      {"failed_chip",
       "See `dmesg` and `lspci -k`. Load or bind the driver, or reset the chip; if it fails again, replace it. A mark "
       "clears when its file is removed."},
      {"gpu_use_unreadable", "Run the agent as root, or let it read /dev/nvidia-caps for MIG monitoring."},
      {"holders_unreadable",
       "Run as root, or with CAP_DAC_READ_SEARCH and CAP_SYS_PTRACE, without hidepid on /proc, and in the host's PID "
       "namespace. A security module may deny it too."},
      {"invalid_mark", "Correct or remove the file. Until then this host is not ready."},
      {"invalid_value", "Correct or unset it. Until then the next source is used."},
      {"invalid_worker_id",
       "Correct the worker id or the slice's size; the table above shows the source of each value."},
      {"join_string_unused",
       "The agent keeps its last valid join string only until it restarts. Join again with a valid string."},
      {"kernel_log_unreadable", "Run as root or with CAP_SYSLOG. In a container, pass /dev/kmsg through."},
      {"maintenance", "Move work off this slice. It is ready again when the notice ends."},
      {"marked",
       "The tool that wrote the mark removes it; to override that tool, delete its file from the mark directory."},
      {"metadata_unreadable",
       "Check for a firewall rule that blocks the metadata server, and unset GCE_METADATA_HOST if it is wrong."},
      {"missing_chips",
       "Look for the chip with `lspci` and `dmesg`, and power-cycle the host. If it was removed on purpose, set "
       "chips_per_host under [slice], or run `slicewatch forget` on this host."},
      {"no_accelerator",
       "No action is needed on a CPU host. Otherwise check with `lspci` that the chips are passed through."},
      {"nvml_unavailable",
       "Install the NVIDIA driver's libnvidia-ml.so.1, or set nvml_library to its path. After a driver upgrade, "
       "reboot."},
      {"probe_stalled",
       "The driver or a file system does not respond: see `dmesg`, and reboot if this persists. If NVML is only slow, "
       "turn on persistence mode."},
      {"registry_refuses",
       "Check that the registry runs and can be reached. If the token or pin is rejected, join again with a new "
       "string."},
      {"sources_disagree", "The first source takes precedence. Remove it if it is obsolete."},
      {"unknown_health",
       "The other findings give the cause. If the NVLink fabric is not up, check the fabric manager; where it never "
       "comes up by design, set check_nvlink = false."},
      {"unknown_shape", "Declare the size in the agent's environment or settings."},
      {"unknown_slice",
       "Give every host of the slice the same name. For an NVLink tray, wait for the fabric, or set hosts = 1 under "
       "[slice] if it is a standalone host."},
      {"unknown_worker_id", "Give each host of the slice a unique worker id, starting at 0."},
      {"wrong_model", "Correct the declared pod type; the table above shows its source."},
      {"xid", "Reset the GPU or reboot. After a reset, write state = \"repaired\" to a file in the mark directory."},
  };
  const auto entry = kAdvice.find(code);
  return entry == kAdvice.end() ? "See docs/hosts.md." : entry->second;
}

std::vector<Problem> find_host_problems(const Assessment& assessment) {
  const Report& report = assessment.report;
  std::vector<Problem> findings = report.problems;
  for (const Chip& chip : report.chips) {
    if (chip.health == Health::kFailed)
      findings.push_back({"failed_chip", fmt::format("{} has failed: {}", chip.id, chip.detail)});
    if (chip.health == Health::kUnknown)
      findings.push_back({"unknown_health", fmt::format("the health of {} is unknown: {}", chip.id, chip.detail)});
  }
  for (const Mark& mark : report.marks) {
    if (mark.state != MarkState::kBusy) findings.push_back({"marked", "this host is " + mark.to_string()});
  }
  if (report.maintenance >= Maintenance::kImminent)
    findings.push_back({"maintenance", fmt::format("maintenance: {}", to_string(report.maintenance))});
  for (const auto& origin : assessment.origins) {
    for (const auto& overridden : origin.overridden_values) {
      findings.push_back(
          {"sources_disagree", fmt::format("the {} is {} by {}, but {} by {}", origin.key, quote_text(origin.value),
                                           origin.source, quote_text(overridden.text), overridden.source)});
    }
  }
  return findings;
}

std::string format_host_identity(const Report& report) {
  const auto& slice = report.slice;
  if (!slice) return fmt::format("{} in no slice", report.host_id);
  return fmt::format("{} in {} ({}{})", report.host_id, make_slice_id(*slice), slice->shape.to_string(),
                     slice->worker_id ? fmt::format(", worker {}", *slice->worker_id) : "");
}

void compare_with_agent(const LocalAgentStatus& agent, const Report& report, Diagnosis& diagnosis) {
  diagnosis.is_accepted = agent.is_connected;
  diagnosis.registry_detail =
      agent.is_connected ? "the running agent reports to " + agent.registry_url : agent.error_message;
  if (!agent.warning.empty()) diagnosis.findings.push_back({"join_string_unused", agent.warning});
  if (agent.report && format_host_identity(*agent.report) != format_host_identity(report)) {
    diagnosis.findings.push_back(
        {"agent_differs", fmt::format("the running agent reports {}, but doctor detects {}",
                                      format_host_identity(*agent.report), format_host_identity(report))});
  }
}

RegistryCredentials resolve_agent_credentials(const AgentSettings& settings) {
  CredentialLookup lookup = find_credentials_in_settings(settings);
  if (lookup.empty()) lookup = find_credentials_in_join_file(settings.join_file);
  if (const auto host = detect_metadata_host(); lookup.empty() && host && settings.host.use_metadata)
    lookup = find_credentials_in_metadata(MetadataClient(*host).read_all_keys(kDoctorRequestTimeout));
  if (!lookup.credentials)
    throw InputError("{}", lookup.error_message.empty() ? kNotJoinedMessage : lookup.error_message);
  return *lookup.credentials;
}

void check_registry(const AgentSettings& settings, const std::string& host_id, Diagnosis& diagnosis) {
  try {
    RegistryClient client(resolve_agent_credentials(settings), kDoctorRequestTimeout);
    const std::string key =
        derive_host_key(read_trimmed_file(settings.state_dir / "host-key"), read_machine_identity());
    const auto result = check_host_credentials(client, host_id, key);
    diagnosis.is_accepted = result.has_value();
    diagnosis.registry_detail = result ? client.get_url() + " accepts the token and the host id" : result.error();
  } catch (const InputError& error) {
    diagnosis.registry_detail = error.what();
  }
}

// Queries the running agent, or the registry if no agent runs, and changes the state of neither.
Diagnosis diagnose_host(const Assessment& assessment, const AgentSettings& settings) {
  Diagnosis diagnosis{.findings = find_host_problems(assessment)};
  const std::string url = find_local_agent_url(settings);
  if (const auto agent = fetch_agent_status(url)) {
    compare_with_agent(*agent, assessment.report, diagnosis);
  } else {
    diagnosis.findings.push_back({"agent_not_running", "no agent responds at " + url});
    check_registry(settings, assessment.report.host_id, diagnosis);
  }
  if (!diagnosis.is_accepted) diagnosis.findings.push_back({"registry_refuses", diagnosis.registry_detail});
  return diagnosis;
}

Json encode_diagnosis(const Assessment& assessment, const Diagnosis& diagnosis) {
  const auto encode_origin = [](const ReportDiagnostics::Origin& origin) {
    return Json::object({{"name", origin.key}, {"value", origin.value}, {"source", origin.source}});
  };
  const auto encode_finding = [](const Problem& finding) {
    return Json::object({{"code", finding.code}, {"message", finding.message}, {"advice", get_advice(finding.code)}});
  };
  return {{"report", report_to_json(assessment.report)},
          {"values", to_json_array(assessment.origins, encode_origin)},
          {"registry", {{"accepted", diagnosis.is_accepted}, {"detail", diagnosis.registry_detail}}},
          {"findings", to_json_array(diagnosis.findings, encode_finding)}};
}

void print_diagnosis(const Assessment& assessment, Diagnosis diagnosis) {
  Table table({"FIELD", "VALUE", "SOURCE"});
  for (const auto& origin : assessment.origins)
    table.add_row({origin.key, truncate_text(origin.value, 60), origin.source});
  table.add_row({"chips", format_chip_summary(assessment.report), "the PCI bus"});
  diagnosis.is_accepted
      ? table.add_row({"registry", {"accepts this host", TextStyle::kGood}, diagnosis.registry_detail})
      : table.add_row({"registry", {"has not accepted this host", TextStyle::kBad}, "see below"});
  table.print_rows();

  auto& findings = diagnosis.findings;
  fmt::print("\n{}\n", findings.empty() ? "No problems found." : format_count(findings.size(), "finding") + ":");
  // Findings with the same code are printed together, followed by their advice.
  while (!findings.empty()) {
    const std::string code = findings.front().code;
    fmt::print("\n");
    for (const Problem& finding : findings) {
      if (finding.code == code) fmt::print("  {}\n", apply_style(finding.message, TextStyle::kWarning));
    }
    fmt::print("    {}\n", get_advice(code));
    std::erase_if(findings, [&](const Problem& finding) { return finding.code == code; });
  }
}

int run_doctor(const CommonOptions& common, const std::string& config_path) {
  const AgentSettings settings = read_agent_settings(make_agent_setting_sources(config_path));
  const SharedAssessment assessment = run_probes_once(settings);
  const Diagnosis diagnosis = diagnose_host(*assessment, settings);
  common.use_json ? print_json(encode_diagnosis(*assessment, diagnosis)) : print_diagnosis(*assessment, diagnosis);
  return diagnosis.findings.empty() ? kExitSuccess : kExitFailure;
}

}  // namespace

void add_doctor_command(CommandLine& line) {
  auto [command, config_path] = line.add_command(
      {"doctor", "Check that this host is healthy and connected, and suggest fixes; exits 1 on any finding", "doctor",
       false},
      run_doctor);
  add_agent_config_option(command, config_path);
}

}  // namespace slicewatch
