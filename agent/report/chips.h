#pragma once

#include <string>
#include <vector>

#include "model/generations.h"
#include "model/report.h"
#include "probes/pci/device_facts.h"

namespace slicewatch {

inline constexpr const char* kUnknownModel = "unknown";

struct DetectedChip {
  Chip chip;                       // initially has only the data from the PCI bus, with unknown use
  const PciFunction* function;     // the chip's first PCI function
  std::vector<std::string> nodes;  // a process that has one of these open is a holder

  bool is_nvidia() const { return function->vendor == kNvidiaVendor; }
  // `name` is a PCI address, a UUID or a device node. Indexes are not accepted, because their order differs by tool.
  bool matches_name(std::string_view name) const;
};

// Returns null if no chip matches `name`.
DetectedChip* find_chip(std::vector<DetectedChip>& chips, std::string_view name);

// Both functions set `chip.health` and `chip.detail`, unless the health is already equally or more severe.
void mark_failed(Chip& chip, std::string_view detail);
void mark_health_unknown(Chip& chip, std::string_view detail);

// Returns each physical accelerator on the bus, including unusable ones, sorted by address. The results point into
// `devices`. If `had_listed_chips` (the host has had chips from the generation table), a console card is never counted,
// so it cannot replace a lost GPU.
std::vector<DetectedChip> detect_chips(const DeviceFacts& devices, bool had_listed_chips = false);

}  // namespace slicewatch
