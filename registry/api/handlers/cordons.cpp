#include "os/log.h"
#include "protocol/json_builder.h"
#include "registry/api/handlers/handlers.h"

namespace slicewatch {
namespace {

// Adds the reason from the request body to `cordon`. Repeating a cordon updates its reason but not its start time.
SharedCordon make_cordon(const HttpRequest& request, const Cordons& cordons, const std::string& id, Cordon cordon) {
  read_optional_field(request, "reason",
                      [&](const JsonField& field) { cordon.reason = field.get_string(kMaxMessageBytes); });
  if (const Cordon* existing = find_cordon_by_id(cordons, id)) {
    cordon.since = existing->since;
    if (cordon.reason.empty()) cordon.reason = existing->reason;
  }
  log_info("{} cordoned {}: {}", cordon.created_by, id, cordon.reason);
  return std::make_shared<const Cordon>(std::move(cordon));
}

// Searches by id, then by the name stored in the cordon, because its host or slice may have been forgotten.
std::optional<std::string> find_cordon_id(const Cordons& cordons, std::string_view name) {
  if (cordons.contains(name)) return std::string(name);
  std::vector<std::string> ids;
  for (const auto& [id, cordon] : cordons) {
    if (cordon->name == name) ids.push_back(id);
  }
  if (ids.size() > 1)
    throw HttpError(409, fmt::format("{} cordons have the name {}. Use an id: {}", ids.size(), quote_text(name),
                                     format_truncated_list(ids, 10)));
  return ids.empty() ? std::nullopt : std::optional(ids.front());
}

// Returns the key in `cordons` of the cordon that `host` inherited, or `id` if it has a cordon or none is inherited.
std::string resolve_inherited_id(const Cordons& cordons, const HostView& host, const std::string& id) {
  if (cordons.contains(id) || !host.assignment) return id;
  const auto source = std::ranges::find(cordons, host.assignment->cordon, &Cordons::value_type::second);
  return source == cordons.end() ? id : source->first;
}

void handle_cordon_host(const RequestContext& context) {
  RegistryState& state = context.api.state;
  const auto host = resolve_host(context).report;
  const SharedCordon cordon = make_cordon(context.request, state.get_host_cordons(), host->host_id,
                                          {host->hostname, "", context.token.name, context.now, host->address});
  state.cordon_host(host->host_id, cordon, context.token.name);
  context.send_after_commit({.status = 204});
}

void handle_cordon_slice(const RequestContext& context) {
  const SharedVerdict slice = resolve_slice(context, context.id);
  const SharedCordon cordon = make_cordon(context.request, context.api.slices.get_cordons(), slice->id,
                                          {slice->name, "", context.token.name, context.now});
  context.api.state.cordon_slice(slice->id, cordon, context.token.name);
  context.send_after_commit({.status = 204});
}

void handle_uncordon_host(const RequestContext& context) {
  const Cordons& cordons = context.api.state.get_host_cordons();
  std::optional<std::string> id = find_cordon_id(cordons, context.id);
  if (!id) {
    const HostView host = resolve_host(context);
    id = resolve_inherited_id(cordons, host, host.report->host_id);
  }
  log_info("{} uncordoned {}", context.token.name, *id);
  context.api.state.cordon_host(*id, nullptr, context.token.name);
  context.send_after_commit({.status = 204});
}

void handle_uncordon_slice(const RequestContext& context) {
  const Cordons& cordons = context.api.slices.get_cordons();
  std::optional<std::string> id = find_cordon_id(cordons, context.id);
  if (!id) {
    const SharedVerdict slice = resolve_slice(context, context.id);
    id = slice->hosts.empty() ? slice->id : resolve_inherited_id(cordons, slice->hosts.front(), slice->id);
  }
  log_info("{} uncordoned {}", context.token.name, *id);
  context.api.state.cordon_slice(*id, nullptr, context.token.name);
  context.send_after_commit({.status = 204});
}

std::string encode_cordons(const Cordons& slice_cordons, const Cordons& host_cordons, WallOffset offset) {
  Json items = Json::array();
  for (const auto& [kind, cordons] : {std::pair{"slice", &slice_cordons}, {"host", &host_cordons}}) {
    for (const auto& [id, cordon] : *cordons)
      items.emplace_back(cordon_to_json(*cordon, offset)).update({{"kind", kind}, {"id", id}});
  }
  return dump_json({{"cordons", items}, {"next", nullptr}});
}

void handle_list_cordons(const RequestContext& context) {
  ApiServices& api = context.api;
  Query::check_empty(context.request);
  api.encoder.send_response(context.writer,
                            std::bind_front(encode_cordons, api.slices.get_cordons(), api.state.get_host_cordons()));
}

}  // namespace

void add_cordon_routes(std::vector<Route>& routes) {
  routes.push_back({"PUT /v1/hosts/{id}/cordon", kAdminRole, handle_cordon_host});
  routes.push_back({"DELETE /v1/hosts/{id}/cordon", kAdminRole, handle_uncordon_host});
  routes.push_back({"PUT /v1/slices/{id}/cordon", kAdminRole, handle_cordon_slice});
  routes.push_back({"DELETE /v1/slices/{id}/cordon", kAdminRole, handle_uncordon_slice});
  routes.push_back({"GET /v1/cordons", kReaderRoles, handle_list_cordons});
}

}  // namespace slicewatch
