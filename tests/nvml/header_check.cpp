// Compiles only if probes/nvidia/nvml_api.h agrees with NVIDIA's header. scripts/check-nvml builds it.

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "probes/nvidia/nvml_api.h"

namespace slicewatch::nvml {

// Returns true if both types have the same size, or are pointers to types of the same size.
template <typename Local, typename Vendor>
constexpr bool has_same_abi() {
  if constexpr (std::is_same_v<Local, Device> || std::is_same_v<Vendor, nvmlDevice_t>) {
    return std::is_same_v<Local, Device> && std::is_same_v<Vendor, nvmlDevice_t>;
  } else if constexpr (std::is_pointer_v<Local> && std::is_pointer_v<Vendor>) {
    return has_same_abi<std::remove_pointer_t<Local>, std::remove_pointer_t<Vendor>>();
  } else {
    return std::is_pointer_v<Local> == std::is_pointer_v<Vendor> && sizeof(Local) == sizeof(Vendor);
  }
}

template <typename... Local, typename... Vendor>
constexpr bool has_same_arguments(Function<Local...> /*local*/, nvmlReturn_t (* /*vendor*/)(Vendor...)) {
  return (has_same_abi<Local, Vendor>() && ...);
}

#define ASSERT_SAME_FUNCTION(local, vendor) \
  static_assert(std::string_view(local.symbol) == #vendor && has_same_arguments(local, vendor))
#define ASSERT_SAME_FIELD(Local, local, Vendor, vendor) \
  static_assert(offsetof(Local, local) == offsetof(Vendor, vendor) && sizeof(Local{}.local) == sizeof(Vendor{}.vendor))

ASSERT_SAME_FUNCTION(kInit, nvmlInit_v2);
ASSERT_SAME_FUNCTION(kShutdown, nvmlShutdown);
ASSERT_SAME_FUNCTION(kGetHandle, nvmlDeviceGetHandleByPciBusId_v2);
ASSERT_SAME_FUNCTION(kGetName, nvmlDeviceGetName);
ASSERT_SAME_FUNCTION(kGetUuid, nvmlDeviceGetUUID);
ASSERT_SAME_FUNCTION(kGetMemory, nvmlDeviceGetMemoryInfo);
ASSERT_SAME_FUNCTION(kGetMigMode, nvmlDeviceGetMigMode);
ASSERT_SAME_FUNCTION(kGetProcessesV2, nvmlDeviceGetComputeRunningProcesses_v2);
ASSERT_SAME_FUNCTION(kGetProcessesV3, nvmlDeviceGetComputeRunningProcesses_v3);
ASSERT_SAME_FUNCTION(kGetMpsProcessesV2, nvmlDeviceGetMPSComputeRunningProcesses_v2);
ASSERT_SAME_FUNCTION(kGetMpsProcessesV3, nvmlDeviceGetMPSComputeRunningProcesses_v3);
ASSERT_SAME_FUNCTION(kGetEccErrors, nvmlDeviceGetTotalEccErrors);
ASSERT_SAME_FUNCTION(kGetRemappedRows, nvmlDeviceGetRemappedRows);
ASSERT_SAME_FUNCTION(kGetFields, nvmlDeviceGetFieldValues);
ASSERT_SAME_FUNCTION(kGetNvLinkState, nvmlDeviceGetNvLinkState);
ASSERT_SAME_FUNCTION(kGetFabric, nvmlDeviceGetGpuFabricInfoV);
ASSERT_SAME_FUNCTION(kGetFabricV1, nvmlDeviceGetGpuFabricInfo);

ASSERT_SAME_FIELD(Memory, total, nvmlMemory_t, total);
ASSERT_SAME_FIELD(ProcessInfo, pid, nvmlProcessInfo_t, pid);
ASSERT_SAME_FIELD(FieldValue, field, nvmlFieldValue_t, fieldId);
ASSERT_SAME_FIELD(FieldValue, result, nvmlFieldValue_t, nvmlReturn);
ASSERT_SAME_FIELD(FieldValue, value, nvmlFieldValue_t, value.uiVal);
ASSERT_SAME_FIELD(FabricV1, cluster_uuid, nvmlGpuFabricInfo_t, clusterUuid);
ASSERT_SAME_FIELD(FabricV1, status, nvmlGpuFabricInfo_t, status);
ASSERT_SAME_FIELD(FabricV1, clique, nvmlGpuFabricInfo_t, cliqueId);
ASSERT_SAME_FIELD(FabricV1, state, nvmlGpuFabricInfo_t, state);
ASSERT_SAME_FIELD(Fabric, version, nvmlGpuFabricInfo_v3_t, version);
ASSERT_SAME_FIELD(Fabric, info.cluster_uuid, nvmlGpuFabricInfo_v3_t, clusterUuid);
ASSERT_SAME_FIELD(Fabric, info.state, nvmlGpuFabricInfo_v3_t, state);
ASSERT_SAME_FIELD(Fabric, health_mask, nvmlGpuFabricInfo_v3_t, healthMask);
ASSERT_SAME_FIELD(Fabric, health_summary, nvmlGpuFabricInfo_v3_t, healthSummary);
ASSERT_SAME_FIELD(Fabric, info.state, nvmlGpuFabricInfo_v2_t, state);
ASSERT_SAME_FIELD(Fabric, health_mask, nvmlGpuFabricInfo_v2_t, healthMask);

static_assert(sizeof(Result) == sizeof(nvmlReturn_t) && kSuccess == NVML_SUCCESS);
static_assert(kInvalidArgument == NVML_ERROR_INVALID_ARGUMENT && kNotSupported == NVML_ERROR_NOT_SUPPORTED);
static_assert(kNoPermission == NVML_ERROR_NO_PERMISSION && kNotFound == NVML_ERROR_NOT_FOUND);
static_assert(kInsufficientSize == NVML_ERROR_INSUFFICIENT_SIZE && kInsufficientPower == NVML_ERROR_INSUFFICIENT_POWER);
static_assert(kDriverNotLoaded == NVML_ERROR_DRIVER_NOT_LOADED && kIrqIssue == NVML_ERROR_IRQ_ISSUE);
static_assert(kFunctionNotFound == NVML_ERROR_FUNCTION_NOT_FOUND && kGpuIsLost == NVML_ERROR_GPU_IS_LOST);
static_assert(kResetRequired == NVML_ERROR_RESET_REQUIRED && kBlockedByOs == NVML_ERROR_OPERATING_SYSTEM);
static_assert(kDriverMismatch == NVML_ERROR_LIB_RM_VERSION_MISMATCH && kUnknownError == NVML_ERROR_UNKNOWN);
static_assert(kVersionMismatch == NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
static_assert(kTextBufferSize == NVML_DEVICE_NAME_V2_BUFFER_SIZE && kTextBufferSize == NVML_DEVICE_UUID_V2_BUFFER_SIZE);
static_assert(kUncorrectedErrors == NVML_MEMORY_ERROR_TYPE_UNCORRECTED && kVolatileEccCounter == NVML_VOLATILE_ECC);
static_assert(kRecoveryActionField == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
static_assert(kFabricNotSupported == NVML_GPU_FABRIC_STATE_NOT_SUPPORTED &&
              kFabricCompleted == NVML_GPU_FABRIC_STATE_COMPLETED);
static_assert(kFabricUnhealthy == NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY &&
              kFabricLimited == NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY);
static_assert(kFabricVersion2 == nvmlGpuFabricInfo_v2 && kFabricVersion3 == nvmlGpuFabricInfo_v3);
static_assert(kRouteUnhealthyShift == NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY);
static_assert(kConfigurationShift == NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION);

}  // namespace slicewatch::nvml
