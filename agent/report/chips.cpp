#include "agent/report/chips.h"

#include <algorithm>
#include <array>

#include "model/limits.h"

namespace slicewatch {
namespace {

constexpr std::uint32_t kVgaClass = 0x030000;
constexpr std::uint32_t k3dClass = 0x030200;
constexpr std::uint32_t kAcceleratorClass = 0x120000;

const Generation* find_function_generation(const PciFunction& function) {
  return find_generation_by_device(function.vendor, function.device, function.subsystem_device);
}

bool is_on_vfio(const PciFunction& function) { return function.driver == "vfio-pci"; }

// A Google device id that is not in the generation table counts as a newer TPU if it is bound to vfio-pci and is not a
// known non-TPU device.
bool is_tpu(const PciFunction& function) {
  constexpr std::array<std::uint16_t, 6> kNonTpuDeviceIds{0x001d, 0x001f, 0x002d, 0x0042, 0x0065, 0xabcd};
  constexpr std::uint16_t kV2OrV3DeviceId = 0x0027;  // the generation table also requires the subsystem id
  if (function.vendor != kGoogleVendor) return false;
  if (find_function_generation(function) != nullptr || function.device == kV2OrV3DeviceId) return true;
  const auto base_class = function.pci_class >> 16U;
  const bool is_storage_or_network = base_class == 0x01 || base_class == 0x02;
  return is_on_vfio(function) && !is_storage_or_network && !std::ranges::contains(kNonTpuDeviceIds, function.device);
}

// The PCI class excludes NVSwitches, the audio and USB functions of NVIDIA cards, and AMD desktop graphics.
bool is_other_accelerator(const PciFunction& function) {
  if (function.is_virtual || function.vendor == kGoogleVendor) return false;
  if (function.vendor == kNvidiaVendor) return function.pci_class == kVgaClass || function.pci_class == k3dClass;
  return find_function_generation(function) != nullptr || function.pci_class == kAcceleratorClass;
}

// The kernel driver and the device node that a vendor's chip requires.
struct VendorDriver {
  std::uint16_t vendor;
  ChipKind kind;
  std::string_view name;
  std::string_view node_prefix;
};

// An empty field is not checked: the name of the native TPU driver is not published, and NVIDIA's device nodes are
// created only when the first client runs. A TPU may also be bound to vfio-pci.
constexpr std::array kVendorDrivers{
    VendorDriver{kGoogleVendor, ChipKind::kTpu, "", "/dev/accel"},
    VendorDriver{kNvidiaVendor, ChipKind::kGpu, "nvidia", ""},
    VendorDriver{kAmdVendor, ChipKind::kGpu, "amdgpu", "/dev/dri/renderD"},
    VendorDriver{kHabanaVendor, ChipKind::kNpu, "habanalabs", "/dev/accel/accel"},
    VendorDriver{kAmazonVendor, ChipKind::kNpu, "neuron-driver", "/dev/neuron"},
};

// Adds the device nodes of the functions of `driver` to `nodes_by_address`. Nodes that sysfs does not link to a
// function are assigned to the functions in address order.
void assign_device_nodes(const VendorDriver& driver, const DeviceFacts& devices,
                         std::map<std::string, std::string>& nodes_by_address) {
  std::vector<std::string> addresses;
  for (const PciFunction& function : devices.functions) {
    const bool has_native_driver =
        !function.driver.empty() && !is_on_vfio(function) && (is_tpu(function) || is_other_accelerator(function));
    if (function.vendor == driver.vendor && has_native_driver) addresses.push_back(function.address);
  }
  std::map<std::size_t, std::string> unlinked_nodes;  // by node number
  std::size_t linked_count = 0;
  for (const auto& [node, address] : devices.nodes) {
    const std::string number = node.starts_with(driver.node_prefix) ? node.substr(driver.node_prefix.size()) : "";
    if (!is_number(number) || number.size() > 4) continue;
    // An unlinked AMD render node belongs to no chip.
    if (address.empty() && driver.vendor != kAmdVendor) unlinked_nodes[std::stoul(number)] = node;
    if (std::ranges::contains(addresses, address) && nodes_by_address.emplace(address, node).second) ++linked_count;
  }
  // If nodes are missing, the gaps in the node numbers identify the affected functions.
  const bool has_node_per_function = linked_count + unlinked_nodes.size() == addresses.size();
  for (std::size_t index = 0; index < addresses.size(); ++index) {
    const auto node = has_node_per_function ? unlinked_nodes.begin() : unlinked_nodes.find(index);
    if (node != unlinked_nodes.end() && nodes_by_address.emplace(addresses[index], node->second).second)
      unlinked_nodes.erase(node);
  }
}

class ChipBuilder {
 public:
  explicit ChipBuilder(const DeviceFacts& devices) : devices_(devices) {
    for (const VendorDriver& driver : kVendorDrivers) assign_device_nodes(driver, devices, nodes_by_address_);
  }

  DetectedChip create_chip(const PciFunction& function) const {
    const Generation* generation = find_function_generation(function);
    DetectedChip detected{{.id = function.address,
                           .kind = get_driver(function).kind,
                           .health = Health::kOk,
                           .model = std::string(generation != nullptr ? generation->name : kUnknownModel)},
                          &function};
    add_function(function, detected);
    if (function.vendor == kAmdVendor) add_partitions(detected);
    return detected;
  }

  void add_function(const PciFunction& function, DetectedChip& detected) const {
    const VendorDriver& driver = get_driver(function);
    if (function.is_unresponsive) mark_failed(detected.chip, "fell off the bus");
    if (function.driver.empty()) mark_failed(detected.chip, "no driver");
    if (!driver.name.empty() && function.driver != driver.name)
      mark_failed(detected.chip, "bound to " + function.driver);
    if (driver.node_prefix.empty()) return;
    if (const auto node = nodes_by_address_.find(function.address); node != nodes_by_address_.end()) {
      detected.nodes.push_back(node->second);
    } else if (!is_on_vfio(function) ||
               !devices_.nodes.contains(detected.nodes.emplace_back("/dev/vfio/" + function.iommu_group))) {
      mark_failed(detected.chip, "no device node");
    }
  }

 private:
  static const VendorDriver& get_driver(const PciFunction& function) {
    return *std::ranges::find(kVendorDrivers, function.vendor, &VendorDriver::vendor);
  }

  void add_partitions(DetectedChip& detected) const {
    if (!devices_.nodes.contains("/dev/kfd")) mark_failed(detected.chip, "no /dev/kfd");
    const auto partitions = devices_.amd_partitions.find(parse_pci_slot(detected.chip.id).value_or(""));
    if (partitions == devices_.amd_partitions.end()) return;
    detected.nodes.append_range(partitions->second);
    detected.chip.info.set("partitions", std::ssize(partitions->second));
  }

  const DeviceFacts& devices_;
  std::map<std::string, std::string> nodes_by_address_;
};

}  // namespace

bool DetectedChip::matches_name(std::string_view name) const {
  const ChipInfo::Entries info = chip.info.get_entries();
  const auto matches_info = [&](const char* key) {
    const auto* text = info.contains(key) ? std::get_if<std::string_view>(&info.at(key)) : nullptr;
    return text != nullptr && to_lower(*text) == to_lower(name);
  };
  return parse_pci_slot(name) == parse_pci_slot(chip.id) || matches_info("uuid") || matches_info("node") ||
         std::ranges::contains(nodes, name);
}

DetectedChip* find_chip(std::vector<DetectedChip>& chips, std::string_view name) {
  const auto match = std::ranges::find_if(chips, [&](const DetectedChip& chip) { return chip.matches_name(name); });
  return match == chips.end() ? nullptr : &*match;
}

void mark_failed(Chip& chip, std::string_view detail) {
  if (std::exchange(chip.health, Health::kFailed) != Health::kFailed)
    chip.detail = escape_and_truncate(detail, kMaxMessageBytes);
}

void mark_health_unknown(Chip& chip, std::string_view detail) {
  if (chip.health != Health::kOk) return;
  chip.health = Health::kUnknown;
  chip.detail = escape_and_truncate(detail, kMaxMessageBytes);
}

std::vector<DetectedChip> detect_chips(const DeviceFacts& devices, bool had_listed_chips) {
  // On a host with chips from the generation table, an unlisted boot console card is not an accelerator.
  const bool has_listed_chips = had_listed_chips || std::ranges::any_of(devices.functions, find_function_generation);
  const ChipBuilder builder(devices);
  std::vector<DetectedChip> chips;
  const auto end = devices.functions.end();
  for (auto function = devices.functions.begin(); function != end && std::ssize(chips) < kMaxChipsPerHost;) {
    const PciFunction& first_function = *function++;
    const bool is_console_card =
        has_listed_chips && first_function.is_boot_console && find_function_generation(first_function) == nullptr;
    if (is_other_accelerator(first_function) && !is_console_card) chips.push_back(builder.create_chip(first_function));
    if (!is_tpu(first_function)) continue;

    DetectedChip& detected = chips.emplace_back(builder.create_chip(first_function));
    const Generation* generation = find_function_generation(first_function);
    const int expected_function_count = generation != nullptr ? generation->functions_per_chip : 0;
    const auto is_same_chip = [&](const PciFunction& next_function) {
      return expected_function_count != 1 && is_tpu(next_function) &&
             parse_pci_slot(next_function.address) == parse_pci_slot(first_function.address);
    };
    int function_count = 1;
    for (; function != end && is_same_chip(*function); ++function_count) builder.add_function(*function++, detected);
    if (expected_function_count > 0 && function_count != expected_function_count)
      mark_failed(detected.chip, fmt::format("{} of {} PCI functions", function_count, expected_function_count));
  }
  return chips;
}

}  // namespace slicewatch
