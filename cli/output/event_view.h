#pragma once

#include "client/api_types.h"

namespace slicewatch {

// Prints one line with fixed column widths, because a stream cannot be buffered in a Table.
void print_event(const EventInfo& event);

}  // namespace slicewatch
