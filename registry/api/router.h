#pragma once

#include "registry/api/request_context.h"

namespace slicewatch {

using RoleMask = unsigned;

constexpr RoleMask to_role_mask(Role role) { return 1U << std::to_underlying(role); }

inline constexpr RoleMask kAgentRole = to_role_mask(Role::kAgent);
inline constexpr RoleMask kAdminRole = to_role_mask(Role::kAdmin);
inline constexpr RoleMask kWriterRoles = kAdminRole | to_role_mask(Role::kUser);
inline constexpr RoleMask kReaderRoles = kWriterRoles | to_role_mask(Role::kReader);

// A route that requires a token.
struct Route {
  const char* name;  // "GET /v1/hosts/{id}"; {id} must be the third segment
  RoleMask allowed_roles;
  void (*handler)(const RequestContext&);
  RequestClass request_class = RequestClass::kInteractive;
  std::string_view method = split(name, ' ').front();
  std::vector<std::string_view> segments = split(trim(get_last_segment(name, ' '), "/"), '/');

  bool is_heartbeat() const { return allowed_roles == kAgentRole && request_class == RequestClass::kCritical; }
  // Throws HttpError 403 unless `allowed_roles` contains `role`.
  void check_role(Role role) const;
};

// Returns the routes of all files in handlers/, in search order.
const std::vector<Route>& get_routes();
// Returns null if no route has the method and path of `request`.
const Route* find_route(const HttpRequest& request);
// Like `find_route`, but throws HttpError 404 or 405.
const Route& resolve_route(const HttpRequest& request);

}  // namespace slicewatch
