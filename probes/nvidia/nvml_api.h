#pragma once

// The subset of NVML that the agent uses, declared here so that the build does not require CUDA. scripts/check-nvml
// verifies each declaration against NVIDIA's header.

#include <array>
#include <cstdint>

#include "probes/nvidia/nvml_status_facts.h"

namespace slicewatch::nvml {

inline constexpr unsigned kTextBufferSize = 96;
inline constexpr int kUncorrectedErrors = 1;
inline constexpr int kVolatileEccCounter = 0;
inline constexpr unsigned kRecoveryActionField = 230;

struct DeviceTag;
using Device = DeviceTag*;

struct Memory {
  std::uint64_t total, free, used;
};

struct ProcessInfo {
  unsigned pid;
  std::uint64_t used_memory;
  unsigned gpu_instance, compute_instance;
};

struct FieldValue {
  unsigned field, scope;
  std::int64_t timestamp, latency;
  int value_type;
  Result result;
  unsigned value, union_padding;
};

struct FabricV1 {
  std::array<unsigned char, 16> cluster_uuid;
  Result status;
  unsigned clique;
  unsigned char state;
};

// Version 2 has the same layout without `health_summary`.
struct Fabric {
  unsigned version;
  FabricV1 info;
  unsigned health_mask;
  unsigned char health_summary;
};
inline constexpr unsigned kFabricVersion2 = 0x02000024;
inline constexpr unsigned kFabricVersion3 = 0x03000028;

// `symbol` is the versioned name where one exists, because the unversioned symbol has an older ABI.
template <typename... Arguments>
struct Function {
  const char* symbol;
};
using ProcessQuery = Function<Device, unsigned*, ProcessInfo*>;

inline constexpr Function<> kInit{"nvmlInit_v2"};
inline constexpr Function<> kShutdown{"nvmlShutdown"};
inline constexpr Function<const char*, Device*> kGetHandle{"nvmlDeviceGetHandleByPciBusId_v2"};
inline constexpr Function<Device, char*, unsigned> kGetName{"nvmlDeviceGetName"};
inline constexpr Function<Device, char*, unsigned> kGetUuid{"nvmlDeviceGetUUID"};
inline constexpr Function<Device, Memory*> kGetMemory{"nvmlDeviceGetMemoryInfo"};
inline constexpr Function<Device, unsigned*, unsigned*> kGetMigMode{"nvmlDeviceGetMigMode"};
inline constexpr ProcessQuery kGetProcessesV2{"nvmlDeviceGetComputeRunningProcesses_v2"};
inline constexpr ProcessQuery kGetProcessesV3{"nvmlDeviceGetComputeRunningProcesses_v3"};
inline constexpr ProcessQuery kGetMpsProcessesV2{"nvmlDeviceGetMPSComputeRunningProcesses_v2"};
inline constexpr ProcessQuery kGetMpsProcessesV3{"nvmlDeviceGetMPSComputeRunningProcesses_v3"};
inline constexpr Function<Device, int, int, std::uint64_t*> kGetEccErrors{"nvmlDeviceGetTotalEccErrors"};
inline constexpr Function<Device, unsigned*, unsigned*, unsigned*, unsigned*> kGetRemappedRows{
    "nvmlDeviceGetRemappedRows"};
inline constexpr Function<Device, int, FieldValue*> kGetFields{"nvmlDeviceGetFieldValues"};
inline constexpr Function<Device, unsigned, int*> kGetNvLinkState{"nvmlDeviceGetNvLinkState"};
inline constexpr Function<Device, Fabric*> kGetFabric{"nvmlDeviceGetGpuFabricInfoV"};
inline constexpr Function<Device, FabricV1*> kGetFabricV1{"nvmlDeviceGetGpuFabricInfo"};

}  // namespace slicewatch::nvml
