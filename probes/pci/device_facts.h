#pragma once

#include <fmt/format.h>

#include <charconv>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "util/text.h"

namespace slicewatch {

struct PciFunction {
  std::string address;  // "0000:00:04.0"
  std::uint16_t vendor = 0;
  std::uint16_t device = 0;
  std::uint16_t subsystem_device = 0;
  std::uint32_t pci_class = 0;
  bool is_virtual = false;  // an SR-IOV virtual function
  std::string driver;       // empty if no driver is bound
  std::string iommu_group;
  bool is_boot_console = false;
  bool is_unresponsive = false;  // listed in sysfs, but disconnected from the bus

  bool operator==(const PciFunction&) const = default;
};

struct DeviceFacts {
  std::vector<PciFunction> functions;        // possible accelerators, sorted by address
  std::map<std::string, std::string> nodes;  // possible accelerator nodes, with the PCI address from sysfs or ""
  std::map<std::string, std::vector<std::string>> amd_partitions;  // render nodes by PCI slot
  std::string error;                                               // set if the lists may be incomplete

  bool operator==(const DeviceFacts&) const = default;
};

// Returns the slot ("0000:9b:00") of a PCI address in the format of sysfs, NVML, lspci or the kernel log.
inline std::optional<std::string> parse_pci_slot(std::string_view address) {
  if (address.starts_with("PCI:")) address.remove_prefix(4);
  std::vector<std::uint32_t> numbers;
  for (const auto part : split(address.substr(0, address.find('.')), ':')) {
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), numbers.emplace_back(), 16);
    if (error != std::errc{} || end != part.data() + part.size()) return std::nullopt;
  }
  if (numbers.size() == 2) numbers.insert(numbers.begin(), 0);
  if (numbers.size() != 3) return std::nullopt;
  return fmt::format("{:04x}:{:02x}:{:02x}", numbers[0], numbers[1], numbers[2]);
}

}  // namespace slicewatch
