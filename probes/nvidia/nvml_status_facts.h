#pragma once

// The NVML result codes and fabric status values that occur in GpuReading.

namespace slicewatch::nvml {

using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr Result kInvalidArgument = 2;
inline constexpr Result kNotSupported = 3;
inline constexpr Result kNoPermission = 4;
inline constexpr Result kNotFound = 6;
inline constexpr Result kInsufficientSize = 7;
inline constexpr Result kInsufficientPower = 8;
inline constexpr Result kDriverNotLoaded = 9;
inline constexpr Result kIrqIssue = 11;
inline constexpr Result kFunctionNotFound = 13;
inline constexpr Result kGpuIsLost = 15;
inline constexpr Result kResetRequired = 16;
inline constexpr Result kBlockedByOs = 17;
inline constexpr Result kDriverMismatch = 18;
inline constexpr Result kVersionMismatch = 25;
inline constexpr Result kUnknownError = 999;

inline constexpr int kFabricNotSupported = 0;
inline constexpr int kFabricCompleted = 3;
inline constexpr int kFabricUnhealthy = 2;
inline constexpr int kFabricLimited = 3;
inline constexpr unsigned kRouteUnhealthyShift = 4;
inline constexpr unsigned kConfigurationShift = 8;

}  // namespace slicewatch::nvml
