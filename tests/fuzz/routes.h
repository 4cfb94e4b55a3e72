#pragma once

#include <string_view>

namespace slicewatch {

// Sends `text`, in the format "METHOD TARGET\nBODY", to an in-process registry. Throws if the response status is 500.
void fuzz_routes(std::string_view text);

}  // namespace slicewatch
