#include "protocol/json_builder.h"
#include "protocol/request_json.h"
#include "registry/api/handlers/handlers.h"

namespace slicewatch {
namespace {

constexpr std::size_t kMaxSmallRequestWeight = 64;

// Returns a task that sends the capacity request as it is now.
Task prepare_request_response(const RequestContext& context, int status) {
  const auto view = std::make_shared<const RequestView>(context.api.requests.get_view(std::string(context.id)));
  return [&api = context.api, writer = context.writer, view, status] {
    api.encoder.send_response(
        writer, [view](WallOffset offset) { return encode_request(*view, false, offset); }, {status},
        view->allocations.size() + view->request->spec.bundles.size() <= kMaxSmallRequestWeight);
  };
}

void handle_put_request(const RequestContext& context) {
  ApiServices& api = context.api;
  const std::string requester = parse_identifier(context.id, kMaxNameBytes);
  const Json document = parse_json(context.request.body);
  const RequestSpec spec = request_spec_from_json(JsonField(document));
  bool is_new = false;
  api.updater.modify_state(
      [&](Time now) { is_new = api.requests.put_request(requester, spec, context.get_caller(), now); });
  api.run_after_commit(context.writer, prepare_request_response(context, is_new ? 201 : 200));
}

void handle_get_request(const RequestContext& context) { prepare_request_response(context, 200)(); }

void handle_cancel_request(const RequestContext& context) {
  context.api.updater.modify_state(
      [&](Time /*now*/) { context.api.requests.cancel_request(std::string(context.id), context.get_caller()); });
  context.send_after_commit({.status = 204});
}

void handle_list_requests(const RequestContext& context) {
  ApiServices& api = context.api;
  auto page = api.requests.list_requests(Query(context.request, {"after", "limit"}).parse_page_request());
  api.encoder.send_response(context.writer, [views = std::move(page)](WallOffset offset) {
    return encode_page("requests", views, [&](const RequestView& view) { return encode_request(view, true, offset); });
  });
}

void handle_get_demand(const RequestContext& context) {
  const auto subcluster = Query(context.request, {"subcluster"}).parse_parameter("subcluster", parse_label_value);
  Demand demand = context.api.state.compute_demand();
  if (subcluster) demand = {{*subcluster, std::move(demand[*subcluster])}};
  context.api.encoder.send_response(
      context.writer, [snapshot = std::move(demand)](WallOffset /*offset*/) { return encode_demand(snapshot); });
}

void handle_forget_host_shape(const RequestContext& context) {
  context.api.state.get_host_shapes().forget_shape(std::string(context.id));
  context.send_after_commit({.status = 204});
}

}  // namespace

void add_capacity_request_routes(std::vector<Route>& routes) {
  routes.push_back({"PUT /v1/requests/{id}", kWriterRoles, handle_put_request});
  routes.push_back({"GET /v1/requests/{id}", kReaderRoles, handle_get_request});
  routes.push_back({"DELETE /v1/requests/{id}", kWriterRoles, handle_cancel_request});
  routes.push_back({"GET /v1/requests", kReaderRoles, handle_list_requests, RequestClass::kBulk});
  routes.push_back({"GET /v1/demand", kReaderRoles, handle_get_demand});
  routes.push_back({"DELETE /v1/host-shapes/{id}", kAdminRole, handle_forget_host_shape});
}

}  // namespace slicewatch
