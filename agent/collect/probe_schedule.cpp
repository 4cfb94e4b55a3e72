#include "agent/collect/probe_schedule.h"

#include <thread>

#include "agent/collect/facts_json.h"
#include "agent/collect/metadata_probes.h"
#include "agent/collect/nvml_probe.h"
#include "agent/collect/probe_runner.h"
#include "agent/report/chips.h"
#include "probes/kernel/kernel_log.h"
#include "probes/marks/marks.h"
#include "probes/pci/devices.h"
#include "probes/process/holders.h"
#include "probes/system/system.h"

namespace slicewatch {
namespace {

using namespace std::chrono_literals;
using std::make_unique;

bool has_declared_address(const Facts& facts) {
  return !facts.settings.address.empty() || !get_value_or_empty(facts.metadata.values, kAddressKey).empty();
}

bool has_nvidia_gpu(const Facts& facts) {
  return std::ranges::any_of(detect_chips(facts.devices), &DetectedChip::is_nvidia);
}

std::vector<std::string> select_chip_nodes(const Facts& facts) {
  std::vector<std::string> nodes;
  for (const DetectedChip& detected : detect_chips(facts.devices)) nodes.append_range(detected.nodes);
  return nodes;
}

std::vector<Path> select_mark_directories(const Facts& facts) { return facts.settings.mark_dirs; }

void register_local_probes(ProbeRunner& runner, const Path& state_dir, ProbeMode mode) {
  ProbeThread& system_thread = runner.add_thread({"system"});
  runner.add_probe(system_thread, make_unique<SystemProbe>(), &Facts::system, {.period = 30s}, has_declared_address);

  ProbeThread& device_thread = runner.add_thread({kDeviceThreadName});
  ProbeTask& pci_task = runner.add_probe(device_thread, make_unique<DeviceProbe>(), &Facts::devices, {.period = 2s});
  // Precedes the probes that can hang, so that a new GPU is not reported as healthy before its Xids are read.
  runner.add_probe(
      device_thread, make_unique<KernelLogProbe>(), &Facts::kernel_log,
      {.period = 2s, .trigger = &pci_task, .enable_if = has_nvidia_gpu, .state_name = "xids", .is_history = true});
  runner.add_probe(device_thread, make_unique<HolderProbe>(), &Facts::holders, {.period = 2s, .trigger = &pci_task},
                   select_chip_nodes);
  runner.add_probe(device_thread, make_unique<MarkProbe>(), &Facts::marks,
                   {.period = 2s, .state_name = "mark-dates", .is_history = true}, select_mark_directories);

  // With this period and NvmlProbe's 7 s timeout, a failure or a hang reaches the verdict within 15 s.
  runner.add_probe(runner.add_thread({"NVML", StallDetection::kFirstResult}),
                   make_unique<NvmlProbe>(state_dir, mode == ProbeMode::kAgent), &Facts::nvml,
                   {.period = 6s, .trigger = &pci_task, .enable_if = has_nvidia_gpu, .state_name = "nvml"},
                   select_nvml_input);
}

template <typename Value>
void register_notice_probe(ProbeRunner& runner, const std::string& host, const char* key,
                           std::optional<Value> Facts::* field, Value (*parse)(std::string_view), Millis period) {
  runner.add_probe(runner.add_thread({key, StallDetection::kNone}), make_unique<NoticeProbe<Value>>(host, key, parse),
                   field, {.period = period, .state_name = std::string(get_last_segment(key, '/'))});
}

void register_metadata_probes(ProbeRunner& runner, const std::string& host, ProbeMode mode) {
  // The period is long because the host's identity rarely changes, and separate probes follow the notices.
  runner.add_probe(runner.add_thread({"metadata"}), make_unique<MetadataProbe>(host), &Facts::metadata,
                   {.period = 30s, .state_name = "metadata"});
  if (mode == ProbeMode::kOnce) return;
  const auto copy_text = +[](std::string_view text) { return std::string(text); };
  register_notice_probe(runner, host, kPreemptedKey, &Facts::preempted, copy_text, 1s);
  register_notice_probe(runner, host, kMaintenanceEventKey, &Facts::maintenance_event, copy_text, 1s);
  // This key is almost always absent, and is set long before the maintenance begins.
  register_notice_probe(runner, host, kUpcomingMaintenanceKey, &Facts::upcoming_maintenance, parse_upcoming_maintenance,
                        5s);
}

// Runs on a separate thread, because a disk write can block.
[[noreturn]] void persist_host_state(const std::shared_ptr<FactStore>& fact_store, StateFile file,
                                     PersistentHostState saved_state) {
  for (SharedAssessment assessment;;) {
    assessment = fact_store->wait_for_assessment(assessment, 1min);
    if (assessment && assessment->host_state != saved_state && file.save_value(assessment->host_state))
      saved_state = assessment->host_state;
  }
}

std::shared_ptr<FactStore> start_runner(const ProbeSettings& settings, ProbeMode mode, ProbeRunObserver observe_run) {
  Facts facts{.settings = settings.host, .environment = read_tpu_environment(), .machine = read_machine_identity()};
  const StateFile host_state_file(settings.state_dir, "memory", StateFile::Lifetime::kPersistent,
                                  mode == ProbeMode::kAgent);
  host_state_file.load_value([&](const Json& json) { facts.host_state = json.get<PersistentHostState>(); });
  const auto metadata_host = settings.host.use_metadata ? detect_metadata_host() : std::nullopt;
  if (metadata_host) facts.metadata.error = "no response yet";

  auto fact_store = std::make_shared<FactStore>(facts);
  const auto runner = std::make_shared<ProbeRunner>(fact_store, settings.state_dir, mode, std::move(observe_run));
  register_local_probes(*runner, settings.state_dir, mode);
  if (metadata_host) register_metadata_probes(*runner, *metadata_host, mode);
  runner->start_threads();
  if (mode == ProbeMode::kAgent)
    std::thread(persist_host_state, fact_store, host_state_file, facts.host_state).detach();
  return fact_store;
}

}  // namespace

std::shared_ptr<FactStore> start_probes(const ProbeSettings& settings, ProbeRunObserver observe_run) {
  return start_runner(settings, ProbeMode::kAgent, std::move(observe_run));
}

SharedAssessment run_probes_once(const ProbeSettings& settings) {
  const auto fact_store = start_runner(settings, ProbeMode::kOnce, {});
  SharedAssessment assessment;
  while (!assessment) assessment = fact_store->wait_for_assessment(nullptr, 100ms);
  return assessment;
}

}  // namespace slicewatch
