#pragma once

#include <string>

#include "cli/output/terminal.h"
#include "model/report.h"

namespace slicewatch {

// Prints the rows of `table`, followed by every field of `report`.
void print_report(const Report& report, Table table = Table());

// For example "4 v5p", "3 v5p, 1 missing", "8 h100, 1 failed, 7 busy".
std::string format_chip_summary(const Report& report);

}  // namespace slicewatch
