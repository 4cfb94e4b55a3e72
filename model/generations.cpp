#include "model/generations.h"

#include <ranges>

namespace slicewatch {
namespace {

constexpr std::string_view k2dTopologies = "1x1 2x2 2x4 4x4 4x8 8x8 8x16 16x16";
constexpr std::string_view kSubCubeTopologies = "2x2x1 2x2x2 2x2x4 2x4x4";
constexpr std::string_view kSingleChipAndSubCubeTopologies = "1x1x1 2x2x1 2x2x2 2x2x4 2x4x4";

constexpr Generation make_accelerator(std::uint16_t vendor, std::string_view name, std::string_view pci_ids,
                                      int chips_per_host = 8, std::string_view machine_series = "") {
  return {.name = name,
          .kind = vendor == kNvidiaVendor || vendor == kAmdVendor ? ChipKind::kGpu : ChipKind::kNpu,
          .vendor = vendor,
          .pci_ids = pci_ids,
          .chips_per_host = chips_per_host,
          .machine_series = machine_series};
}

constexpr Generation add_nvlink_mesh(Generation gpu, std::string_view pci_ids, int nvlink_count,
                                     bool is_rack_tray = false) {
  gpu.meshed_pci_ids = pci_ids;
  gpu.nvlink_count = nvlink_count;
  gpu.is_rack_tray = is_rack_tray;
  return gpu;
}

// clang-format off
constexpr std::array kGenerations{
    Generation{.name = "v2", .pci_ids = "0027:004e", .units_per_chip = 2, .topologies = "2x2 4x4 8x8 8x16 16x16"},
    Generation{.name = "v3", .pci_ids = "0027:004f", .units_per_chip = 2,
               .topologies = "2x2 4x4 4x8 8x8 8x16 16x16 16x32 32x32", .machine_series = "ct3 ct3p"},
    Generation{.name = "v4", .pci_ids = "005e", .units_per_chip = 2, .topologies = kSubCubeTopologies,
               .max_cube_block_chips = 4096, .allows_any_axis_order = true, .machine_series = "ct4p"},
    Generation{.name = "v5litepod", .aliases = "v5e v5lite", .pci_ids = "0063", .max_single_host_chips = 8,
               .topologies = k2dTopologies, .extra_topologies = "2x8", .machine_series = "ct5l ct5lp"},
    Generation{.name = "v5p", .pci_ids = "0062", .units_per_chip = 2, .topologies = kSubCubeTopologies,
               .max_cube_block_chips = 8960, .machine_series = "ct5p"},
    Generation{.name = "v6e", .aliases = "trillium", .pci_ids = "006f", .max_single_host_chips = 8,
               .topologies = k2dTopologies, .extra_topologies = "2x8", .machine_series = "ct6e"},
    Generation{.name = "tpu7x", .aliases = "v7x 7x ironwood", .pci_ids = "0076", .functions_per_chip = 2,
               .units_per_chip = 2, .topologies = kSingleChipAndSubCubeTopologies, .max_cube_block_chips = 9216,
               .machine_series = "tpu7x"},
    Generation{.name = "tpu7", .aliases = "v7", .units_per_chip = 2, .topologies = kSingleChipAndSubCubeTopologies,
               .max_cube_block_chips = 256, .machine_series = "tpu7"},
    Generation{.name = "tpu8i", .aliases = "v8i 8i", .pci_ids = "0083", .functions_per_chip = 0, .units_per_chip = 2,
               .chips_per_host = 0},
    Generation{.name = "tpu8t", .aliases = "v8t 8t", .pci_ids = "007c", .functions_per_chip = 0, .chips_per_host = 0},
    Generation{.name = "plc", .pci_ids = "0056", .functions_per_chip = 0, .units_per_chip = 0, .chips_per_host = 0},
    make_accelerator(kNvidiaVendor, "v100", "1db1 1db4 1db5 1db6"),
    make_accelerator(kNvidiaVendor, "t4", "1eb8", 4),
    make_accelerator(kNvidiaVendor, "a10", "2236"),
    make_accelerator(kNvidiaVendor, "a10g", "2237"),
    make_accelerator(kNvidiaVendor, "l4", "27b8", 8, "g2"),
    make_accelerator(kNvidiaVendor, "l40s", "26b9"),
    make_accelerator(kNvidiaVendor, "h20", "2329"),
    make_accelerator(kNvidiaVendor, "gh200", "2342 2348", 1),
    make_accelerator(kNvidiaVendor, "rtxpro6000", "2bb5", 8, "g4"),
    add_nvlink_mesh(make_accelerator(kNvidiaVendor, "a100", "20b0 20b2 20b5 20f1", 8, "a2"), "20b0 20b2", 12),
    add_nvlink_mesh(make_accelerator(kNvidiaVendor, "h100", "2321 2330 2331", 8, "a3-highgpu a3-megagpu a3-edgegpu"),
                    "2330", 18),
    add_nvlink_mesh(make_accelerator(kNvidiaVendor, "h200", "2335 233b", 8, "a3-ultragpu"), "2335", 18),
    add_nvlink_mesh(make_accelerator(kNvidiaVendor, "b200", "2901", 8, "a4"), "2901", 18),
    add_nvlink_mesh(make_accelerator(kNvidiaVendor, "b300", "3182"), "3182", 18),
    add_nvlink_mesh(make_accelerator(kNvidiaVendor, "gb200", "2941", 4, "a4x-highgpu"), "2941", 18, true),
    add_nvlink_mesh(make_accelerator(kNvidiaVendor, "gb300", "31c2", 4, "a4x-maxgpu"), "31c2", 18, true),
    make_accelerator(kAmdVendor, "mi100", "738c"),
    make_accelerator(kAmdVendor, "mi210", "740f"),
    make_accelerator(kAmdVendor, "mi250", "740c"),
    make_accelerator(kAmdVendor, "mi250x", "7408"),
    make_accelerator(kAmdVendor, "mi300a", "74a0", 4),
    make_accelerator(kAmdVendor, "mi300x", "74a1 74b5"),
    make_accelerator(kAmdVendor, "mi308x", "74a2"),
    make_accelerator(kAmdVendor, "mi325x", "74a5 74b9"),
    make_accelerator(kAmdVendor, "mi350x", "75a0"),
    make_accelerator(kAmdVendor, "mi355x", "75a3"),
    make_accelerator(kHabanaVendor, "gaudi", "1000 1010"),
    make_accelerator(kHabanaVendor, "gaudi2", "1020"),
    make_accelerator(kHabanaVendor, "gaudi3", "1060 1063"),
    make_accelerator(kAmazonVendor, "inf1", "7064 7065 7066 7067", 16),
    make_accelerator(kAmazonVendor, "inf2", "7264", 12),
    make_accelerator(kAmazonVendor, "trn1", "7164", 16),
    make_accelerator(kAmazonVendor, "trn2", "7364", 16),
    make_accelerator(kAmazonVendor, "trn3", "7564 7565", 0),
};
// clang-format on

bool contains_word(std::string_view list, std::string_view word) {
  return std::ranges::any_of(std::views::split(list, ' '), [&](auto item) { return std::string_view(item) == word; });
}

const Generation* find_generation_if(const auto& predicate) {
  const auto entry = std::ranges::find_if(kGenerations, predicate);
  return entry == kGenerations.end() ? nullptr : &*entry;
}

}  // namespace

const Generation* find_generation(std::string_view name_or_alias) {
  return find_generation_if([&](const Generation& entry) {
    return entry.name == name_or_alias || contains_word(entry.aliases, name_or_alias);
  });
}

const Generation* find_generation_by_device(std::uint16_t vendor, std::uint16_t device,
                                            std::uint16_t subsystem_device) {
  const std::string device_id = fmt::format("{:04x}", device);
  const std::string full_id = fmt::format("{}:{:04x}", device_id, subsystem_device);
  return find_generation_if([&](const Generation& entry) {
    return vendor == entry.vendor && (contains_word(entry.pci_ids, device_id) || contains_word(entry.pci_ids, full_id));
  });
}

const Generation* find_generation_by_machine_series(std::string_view series) {
  return find_generation_if([&](const Generation& entry) { return contains_word(entry.machine_series, series); });
}

int get_expected_nvlink_count(std::uint16_t device) {
  const std::string device_id = fmt::format("{:04x}", device);
  const Generation* generation =
      find_generation_if([&](const Generation& entry) { return contains_word(entry.meshed_pci_ids, device_id); });
  return generation == nullptr ? 0 : generation->nvlink_count;
}

void throw_unknown_type(std::string_view text) {
  auto names = kGenerations | std::views::filter([](const Generation& entry) { return entry.units_per_chip > 0; }) |
               std::views::transform(&Generation::name);
  throw InputError("{} is not a known accelerator type: use a pod type like v5p-64 or h100-8, or one of {}",
                   quote_text(text), fmt::join(names, ", "));
}

}  // namespace slicewatch
