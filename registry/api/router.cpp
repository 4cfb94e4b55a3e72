#include "registry/api/router.h"

#include "protocol/problem.h"
#include "registry/api/handlers/handlers.h"

namespace slicewatch {
namespace {

bool matches_path(const Route& route, const HttpRequest& request) {
  return std::ranges::equal(route.segments, request.path, [](std::string_view pattern, const std::string& segment) {
    return pattern == segment || pattern == "{id}";
  });
}

}  // namespace

void Route::check_role(Role role) const {
  if ((allowed_roles & to_role_mask(role)) != 0) return;
  std::vector<std::string_view> role_names;
  for (const auto role_name : get_enum_names(Role{})) {
    if ((allowed_roles & to_role_mask(parse_enum<Role>(role_name))) != 0) role_names.push_back(role_name);
  }
  throw HttpError(403, fmt::format("this route needs a token of the role {}, not {}", fmt::join(role_names, " or "),
                                   to_string(role)));
}

const std::vector<Route>& get_routes() {
  static const std::vector<Route> kRoutes = [] {
    std::vector<Route> routes;
    // The most frequent requests come first: heartbeats, then counts.
    for (const auto add_routes : {add_host_routes, add_fleet_summary_routes, add_slice_routes, add_reservation_routes,
                                  add_capacity_request_routes, add_cordon_routes, add_token_routes, add_event_routes})
      add_routes(routes);
    return routes;
  }();
  return kRoutes;
}

const Route* find_route(const HttpRequest& request) {
  const std::vector<Route>& routes = get_routes();
  const auto match = std::ranges::find_if(
      routes, [&](const Route& route) { return route.method == request.method && matches_path(route, request); });
  return match == routes.end() ? nullptr : &*match;
}

const Route& resolve_route(const HttpRequest& request) {
  if (const Route* route = find_route(request)) return *route;
  std::vector<std::string_view> methods;
  for (const Route& route : get_routes()) {
    if (matches_path(route, request)) methods.push_back(route.method);
  }
  const std::string path = quote_text(fmt::format("/{}", fmt::join(request.path, "/")));
  if (methods.empty()) throw HttpError(404, kUnknownRouteProblem, "no such route: " + path);
  const std::string allowed_methods = fmt::to_string(fmt::join(methods, ", "));
  throw HttpError(405, fmt::format("{} accepts only {}", path, allowed_methods), {{"Allow", allowed_methods}});
}

}  // namespace slicewatch
