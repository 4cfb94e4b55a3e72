#pragma once

#include <string>
#include <vector>

#include "model/report.h"

namespace slicewatch {

// Returns one line per chip: "05.0 tpu v4 failed idle (no device node)", "06.0 tpu v4 ok busy python (pid 70)".
inline std::vector<std::string> format_chips(const Report& report) {
  std::vector<std::string> lines;
  for (const Chip& chip : report.chips) {
    std::string& line =
        lines.emplace_back(fmt::format("{} {} {} {} {}", get_last_segment(chip.id, ':'), to_string(chip.kind),
                                       chip.model, to_string(chip.health), to_string(chip.use)));
    if (!chip.detail.empty()) line += fmt::format(" ({})", chip.detail);
    for (const Holder& holder : chip.holders) line += " " + holder.to_string();
  }
  return lines;
}

}  // namespace slicewatch
