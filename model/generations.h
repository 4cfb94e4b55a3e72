#pragma once

#include <cstdint>
#include <string_view>

#include "model/report.h"

namespace slicewatch {

inline constexpr std::uint16_t kGoogleVendor = 0x1ae0;
inline constexpr std::uint16_t kNvidiaVendor = 0x10de;
inline constexpr std::uint16_t kAmdVendor = 0x1002;
inline constexpr std::uint16_t kHabanaVendor = 0x1da3;
inline constexpr std::uint16_t kAmazonVendor = 0x1d0f;

// One TPU generation or other accelerator model. Lists are separated by spaces; 0 means not published.
struct Generation {
  std::string_view name;  // the canonical spelling, which the machine reports
  ChipKind kind = ChipKind::kTpu;
  std::uint16_t vendor = kGoogleVendor;
  std::string_view aliases;
  std::string_view pci_ids;  // "device" or "device:subsystem device"
  int functions_per_chip = 1;
  int units_per_chip = 1;  // the size of a pod type counts cores on some generations and chips on others
  int chips_per_host = 4;
  int max_single_host_chips = 4;       // a slice with at most this many chips has one host by default
  std::string_view topologies;         // the first with each chip count is the default
  std::string_view extra_topologies;   // accepted by Ray, but not documented by Google
  int max_cube_block_chips = 0;        // any block of 4x4x4 cubes up to this chip count is also valid
  bool allows_any_axis_order = false;  // if false, the axes of a cube block must be in ascending order
  std::string_view machine_series;     // GCE machine type prefixes: "ct6e" for "ct6e-standard-4t"
  std::string_view meshed_pci_ids;     // boards with every NVLink wired; other boards may have unused links
  int nvlink_count = 0;
  bool is_rack_tray = false;  // hosts are trays that share one NVLink domain
};

// These functions return null if the generation table has no match.
const Generation* find_generation(std::string_view name_or_alias);
const Generation* find_generation_by_device(std::uint16_t vendor, std::uint16_t device, std::uint16_t subsystem_device);
const Generation* find_generation_by_machine_series(std::string_view series);
// Returns the number of NVLinks that must be up on the NVIDIA `device`, or 0 if that depends on the machine.
int get_expected_nvlink_count(std::uint16_t device);

// Throws an InputError that quotes `text` and lists the valid types.
[[noreturn]] void throw_unknown_type(std::string_view text);

}  // namespace slicewatch
