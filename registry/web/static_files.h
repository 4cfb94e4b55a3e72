#pragma once

#include <optional>

#include "transport/http.h"

namespace slicewatch {

// Returns a compiled-in file of the web UI, or the OpenAPI document. An empty `name` selects index.html.
std::optional<HttpResponse> find_static_file(std::string_view name);

}  // namespace slicewatch
