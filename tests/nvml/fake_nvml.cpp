// A fake libnvidia-ml.so.1, configured by files in the directory $FAKE_NVML_DIR: "library", and one per GPU, named
// after its PCI address. The files have lines such as "ecc 2". "hang CALL" blocks that call until a later "hang" line
// overrides it, and "fail_CALL N" makes the call return N. With OLD_DRIVER defined, the newer symbols are omitted.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <span>
#include <sstream>
#include <string>

#include "probes/nvidia/nvml_api.h"

namespace nvml = slicewatch::nvml;

struct nvml::DeviceTag {
  std::string file;
};

namespace {

std::string get_config_path(const std::string& file) { return std::getenv("FAKE_NVML_DIR") + ("/" + file); }

// Returns the value of the last line that starts with `key`.
std::string read_text_value(const std::string& file, const std::string& key) {
  std::ifstream lines(get_config_path(file));
  std::string value;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key + ' ')) value = line.substr(key.size() + 1);
  }
  return value;
}

unsigned read_number_value(const std::string& file, const std::string& key) {
  return static_cast<unsigned>(std::stoul("0" + read_text_value(file, key)));
}

nvml::Result simulate_call(const std::string& file, const std::string& call) {
  while (read_text_value(file, "hang") == call) usleep(20'000);
  if (read_text_value(file, "crash") == call) std::abort();
  return static_cast<nvml::Result>(read_number_value(file, "fail_" + call));
}

void log_event(const char* event) { std::ofstream(get_config_path("runs"), std::ios::app) << event << '\n'; }

nvml::Result copy_text(nvml::Device gpu, const char* key, char* buffer, unsigned size) {
  static_cast<void>(std::snprintf(buffer, size, "%s", read_text_value(gpu->file, key).c_str()));
  return simulate_call(gpu->file, key);
}

nvml::Result list_processes(nvml::Device gpu, const char* key, unsigned* count, void* entries, std::size_t entry_size) {
  std::istringstream pids(read_text_value(gpu->file, key));
  const unsigned capacity = *count;
  *count = 0;
  for (unsigned pid = 0; pids >> pid; ++*count) {
    if (*count >= capacity) continue;
    char* entry = static_cast<char*>(entries) + (*count * entry_size);
    std::memset(entry, 0x7f, entry_size);
    std::memcpy(entry, &pid, sizeof pid);
  }
  return *count > capacity ? nvml::kInsufficientSize : simulate_call(gpu->file, key);
}

nvml::Result fill_fabric(nvml::Device gpu, nvml::FabricV1& info) {
  info.cluster_uuid.fill(static_cast<unsigned char>(read_number_value(gpu->file, "cluster")));
  info.clique = read_number_value(gpu->file, "clique");
  info.status = static_cast<nvml::Result>(read_number_value(gpu->file, "fabric_status"));
  info.state = static_cast<unsigned char>(read_number_value(gpu->file, "fabric"));
  return simulate_call(gpu->file, "fabric");
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,misc-use-internal-linkage): NVIDIA's names
extern "C" {

nvml::Result nvmlInit_v2() {
  static_cast<void>(std::puts("NVIDIA's libraries print warnings on stdout"));
  static_cast<void>(std::fflush(stdout));
  log_event("start");
  return simulate_call("library", "init");
}

nvml::Result nvmlShutdown() {
  log_event("stop");
  return simulate_call("library", "shutdown");
}

nvml::Result nvmlDeviceGetHandleByPciBusId_v2(const char* address, nvml::Device* gpu) {
  thread_local nvml::DeviceTag handle;
  handle.file = address;
  *gpu = &handle;
  return simulate_call(address, "handle");
}

nvml::Result nvmlDeviceGetName(nvml::Device gpu, char* buffer, unsigned size) {
  return copy_text(gpu, "name", buffer, size);
}
nvml::Result nvmlDeviceGetUUID(nvml::Device gpu, char* buffer, unsigned size) {
  return copy_text(gpu, "uuid", buffer, size);
}

nvml::Result nvmlDeviceGetMemoryInfo(nvml::Device gpu, nvml::Memory* memory) {
  *memory = {std::uint64_t{80} << 30U, std::uint64_t{79} << 30U, std::uint64_t{1} << 30U};
  return simulate_call(gpu->file, "memory");
}

nvml::Result nvmlDeviceGetTotalEccErrors(nvml::Device gpu, int type, int counter, std::uint64_t* errors) {
  *errors = type == nvml::kUncorrectedErrors && counter == nvml::kVolatileEccCounter
                ? read_number_value(gpu->file, "ecc")
                : 99;
  return simulate_call(gpu->file, "ecc");
}

nvml::Result nvmlDeviceGetNvLinkState(nvml::Device gpu, unsigned link, int* active) {
  if (read_text_value(gpu->file, "links").empty()) return nvml::kNotSupported;
  *active = link < read_number_value(gpu->file, "links") ? 1 : 0;
  return link < 18 ? nvml::kSuccess : nvml::kInvalidArgument;
}

nvml::Result nvmlDeviceGetGpuFabricInfo(nvml::Device gpu, nvml::FabricV1* info) { return fill_fabric(gpu, *info); }

// Writes the oversized entries of driver 535.54.03.
nvml::Result nvmlDeviceGetComputeRunningProcesses_v3(nvml::Device gpu, unsigned* count, void* entries) {
  return list_processes(gpu, "processes", count, entries, 32);
}

#ifndef OLD_DRIVER
nvml::Result nvmlDeviceGetComputeRunningProcesses_v2(nvml::Device gpu, unsigned* count, void* entries) {
  return list_processes(gpu, "processes", count, entries, sizeof(nvml::ProcessInfo));
}

nvml::Result nvmlDeviceGetMPSComputeRunningProcesses_v2(nvml::Device gpu, unsigned* count, void* entries) {
  return list_processes(gpu, "mps_clients", count, entries, sizeof(nvml::ProcessInfo));
}

nvml::Result nvmlDeviceGetMigMode(nvml::Device gpu, unsigned* current, unsigned* pending) {
  *current = *pending = read_number_value(gpu->file, "mig");
  return simulate_call(gpu->file, "mig");
}

nvml::Result nvmlDeviceGetRemappedRows(nvml::Device gpu, unsigned* corrected, unsigned* uncorrected, unsigned* pending,
                                       unsigned* failed) {
  *corrected = *uncorrected = *pending = 1;
  *failed = read_number_value(gpu->file, "remap_failed");
  return simulate_call(gpu->file, "rows");
}

nvml::Result nvmlDeviceGetFieldValues(nvml::Device gpu, int count, nvml::FieldValue* fields) {
  for (nvml::FieldValue& field : std::span(fields, count)) {
    field.result =
        field.field == nvml::kRecoveryActionField ? simulate_call(gpu->file, "recovery") : nvml::kNotSupported;
    field.value = read_number_value(gpu->file, "recovery");
  }
  return nvml::kSuccess;
}

nvml::Result nvmlDeviceGetGpuFabricInfoV(nvml::Device gpu, nvml::Fabric* fabric) {
  const bool has_summary = fabric->version == nvml::kFabricVersion3;
  if (has_summary && read_number_value(gpu->file, "fabric_version") == 2) return nvml::kVersionMismatch;
  if (has_summary) fabric->health_summary = static_cast<unsigned char>(read_number_value(gpu->file, "fabric_summary"));
  fabric->health_mask = read_number_value(gpu->file, "fabric_mask");
  return fill_fabric(gpu, fabric->info);
}
#endif
}
// NOLINTEND(readability-identifier-naming,misc-use-internal-linkage)
