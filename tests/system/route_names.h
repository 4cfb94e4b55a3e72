#pragma once

#include <ranges>

#include "registry/api/router.h"

namespace slicewatch {

// Returns the name of every route that requires a token, such as "GET /v1/hosts/{id}".
inline std::vector<std::string> list_route_names() {
  return get_routes() | std::views::transform(&Route::name) | std::ranges::to<std::vector<std::string>>();
}

}  // namespace slicewatch
