#include "probes/nvidia/nvml.h"

#include <dlfcn.h>

#include <thread>
#include <type_traits>

#include <algorithm>

#include "os/files.h"
#include "probes/nvidia/nvml_api.h"
#include "probes/process/holders.h"
#include "probes/system/variable_facts.h"

namespace slicewatch {
namespace {

constexpr unsigned kMaxNvLinkCount = 36;

// Returns kFunctionNotFound if the driver is too old to export `function`.
template <typename... Arguments>
nvml::Result call_nvml(void* library, nvml::Function<Arguments...> function,
                       std::type_identity_t<Arguments>... arguments) {
  void* address = dlsym(library, function.symbol);
  return address == nullptr ? nvml::kFunctionNotFound
                            : reinterpret_cast<nvml::Result (*)(Arguments...)>(address)(arguments...);
}

GpuReading read_driver_file(const std::string& address) {
  const Path gpus_directory = "/proc/driver/nvidia/gpus";
  const Variables fields = parse_colon_lines(read_trimmed_file(gpus_directory / address / "information"));
  GpuReading gpu{.name = std::string(get_value_or_empty(fields, "Model"))};
  // The UUID consists of question marks until the driver has initialized the GPU.
  if (const auto uuid = get_value_or_empty(fields, "GPU UUID"); !uuid.contains('?')) gpu.uuid = uuid;
  if (const auto minor = get_value_or_empty(fields, "Device Minor"); is_number(minor) && minor.size() <= 3)
    gpu.minor = parse_int(minor, 0, 999);
  gpu.is_excluded =
      get_value_or_empty(fields, "GPU Excluded") == "Yes" || get_value_or_empty(fields, "Blacklisted") == "Yes";
  const auto driver_addresses = try_list_directory(gpus_directory);
  gpu.is_unknown_to_driver = driver_addresses && !std::ranges::contains(*driver_addresses, address);
  return gpu;
}

std::string format_nvlink_domain(const nvml::FabricV1& info) {
  if (std::ranges::max(info.cluster_uuid) == 0) return "";
  const auto format_hex = [&](std::size_t offset, std::size_t count) {
    return fmt::format("{:02x}", fmt::join(std::span(info.cluster_uuid).subspan(offset, count), ""));
  };
  return fmt::format("{}-{}-{}-{}-{}.{}", format_hex(0, 4), format_hex(4, 2), format_hex(6, 2), format_hex(8, 2),
                     format_hex(10, 6), info.clique);
}

class GpuQueries {
 public:
  GpuQueries(void* library, nvml::Device device, GpuReading& gpu) : library_(library), device_(device), gpu_(gpu) {}

  void read_identity() {
    std::array<char, nvml::kTextBufferSize + 1> text{};
    if (query_device(nvml::kGetName, text.data(), nvml::kTextBufferSize)) gpu_.name = text.data();
    if (query_device(nvml::kGetUuid, text.data(), nvml::kTextBufferSize)) gpu_.uuid = text.data();
    if (nvml::Memory memory{}; query_device(nvml::kGetMemory, &memory))
      gpu_.memory_bytes = static_cast<std::int64_t>(memory.total);
    unsigned current_mode = 0;
    unsigned pending_mode = 0;
    gpu_.is_mig_enabled = query_device(nvml::kGetMigMode, &current_mode, &pending_mode) && current_mode == 1;
  }

  void read_errors() {
    is_permission_denied_ = false;
    if (std::uint64_t error_count = 0;
        query_device(nvml::kGetEccErrors, nvml::kUncorrectedErrors, nvml::kVolatileEccCounter, &error_count)) {
      gpu_.uncorrected_ecc_count = static_cast<std::int64_t>(error_count);
    }
    unsigned unused_count = 0;
    unsigned failure_flag = 0;
    gpu_.has_remap_failure =
        query_device(nvml::kGetRemappedRows, &unused_count, &unused_count, &unused_count, &failure_flag) &&
        failure_flag != 0;
    if (nvml::FieldValue action{.field = nvml::kRecoveryActionField};
        query_device(nvml::kGetFields, 1, &action) && record_result(action.result)) {
      gpu_.recovery_action = static_cast<int>(action.value);
    }
    // A denied query must not be reported as zero errors.
    if (is_permission_denied_ && gpu_.query_error == nvml::kSuccess) gpu_.query_error = nvml::kNoPermission;
  }

  void read_links() {
    for (unsigned link = 0; link < kMaxNvLinkCount; ++link) {
      if (int active = 0; query_device(nvml::kGetNvLinkState, link, &active))
        gpu_.active_nvlink_count = std::max(gpu_.active_nvlink_count, 0) + (active != 0 ? 1 : 0);
    }
    nvml::Fabric fabric{.version = nvml::kFabricVersion3};
    if (!query_device(nvml::kGetFabric, &fabric)) {
      fabric = {.version = nvml::kFabricVersion2};
      if (!query_device(nvml::kGetFabric, &fabric) && !query_device(nvml::kGetFabricV1, &fabric.info)) return;
    }
    gpu_.fabric_state = fabric.info.state;
    if (gpu_.fabric_state != nvml::kFabricCompleted) return;
    gpu_.fabric_status = fabric.info.status;
    gpu_.fabric_health_mask = fabric.health_mask;
    gpu_.fabric_health_summary = fabric.health_summary;
    if (gpu_.fabric_status == nvml::kSuccess) gpu_.domain = format_nvlink_domain(fabric.info);
  }

  // Counts only compute contexts: a display server, or a daemon that has the device open, does not block a job.
  void read_processes() {
    auto count = list_processes(nvml::kGetProcessesV2, nvml::kGetProcessesV3);
    if (!count) return;
    if (const auto client_count = list_processes(nvml::kGetMpsProcessesV2, nvml::kGetMpsProcessesV3)) {
      // The MPS server keeps its context with no client attached.
      const auto server_count =
          std::erase_if(gpu_.holders, [](const Holder& holder) { return holder.name.starts_with("nvidia-cuda-mps"); });
      *count += *client_count - static_cast<int>(server_count);
    }
    gpu_.process_count = *count;
  }

 private:
  template <typename... Arguments>
  bool query_device(nvml::Function<nvml::Device, Arguments...> function, std::type_identity_t<Arguments>... arguments) {
    return record_result(call_nvml(library_, function, device_, arguments...));
  }

  bool record_result(nvml::Result result) {
    constexpr std::array kBenignResults{nvml::kSuccess,        nvml::kInvalidArgument,  nvml::kNotSupported,
                                        nvml::kNoPermission,   nvml::kInsufficientSize, nvml::kFunctionNotFound,
                                        nvml::kVersionMismatch};
    if (!std::ranges::contains(kBenignResults, result) && !is_fatal_nvml_result(gpu_.query_error))
      gpu_.query_error = result;
    is_permission_denied_ |= result == nvml::kNoPermission;
    return result == nvml::kSuccess;
  }

  // Some R535 drivers write 32-byte entries in `v3_query`. Therefore `v2_query` is tried first, the buffer is
  // oversized, and only the first entry from `v3_query` is used.
  std::optional<int> list_processes(nvml::ProcessQuery v2_query, nvml::ProcessQuery v3_query) {
    constexpr unsigned kMaxProcessCount = 256;
    std::vector<nvml::ProcessInfo> entries(std::size_t{2} * kMaxProcessCount);
    for (const auto& [query, max_valid_count] : {std::pair{v2_query, kMaxProcessCount}, std::pair{v3_query, 1U}}) {
      unsigned count = kMaxProcessCount;
      const nvml::Result result = call_nvml(library_, query, device_, &count, entries.data());
      if (result == nvml::kInsufficientSize) return static_cast<int>(std::max(count, kMaxProcessCount));
      if (!record_result(result)) continue;
      for (const auto& entry : std::span(entries).first(std::min(count, max_valid_count)))
        gpu_.holders.push_back(read_holder(static_cast<int>(entry.pid & INT32_MAX)));
      return static_cast<int>(count);
    }
    return std::nullopt;
  }

  void* library_;
  nvml::Device device_;
  GpuReading& gpu_;
  bool is_permission_denied_ = false;
};

GpuReading read_gpu(void* library, const std::string& address) {
  GpuReading gpu = read_driver_file(address);
  gpu.is_current = true;
  nvml::Device device = nullptr;
  gpu.handle_error = call_nvml(library, nvml::kGetHandle, address.c_str(), &device);
  if (gpu.handle_error != nvml::kSuccess) return gpu;
  GpuQueries queries(library, device, gpu);
  queries.read_identity();
  queries.read_errors();
  queries.read_links();
  queries.read_processes();
  return gpu;
}

}  // namespace

void query_nvml(const char* library_path, std::span<char*> addresses, void (*publish)(const NvmlFacts&)) {
  void* library = dlopen(library_path, RTLD_LAZY);
  std::string error;
  if (library == nullptr) {
    error = fmt::format("cannot load NVML: {}", dlerror());
  } else if (const nvml::Result result = call_nvml(library, nvml::kInit); result != nvml::kSuccess) {
    error = "cannot initialize NVML: " + format_nvml_result(result);
  }
  publish({.error = error});
  std::vector<std::jthread> threads;
  for (const char* address : addresses) {
    threads.emplace_back([&, address] {
      publish({.gpus = {{address, error.empty() ? read_gpu(library, address) : read_driver_file(address)}}});
    });
  }
  for (std::jthread& thread : threads) thread.join();
  if (error.empty()) call_nvml(library, nvml::kShutdown);
}

}  // namespace slicewatch
