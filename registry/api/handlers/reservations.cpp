#include "protocol/json_builder.h"
#include "protocol/reservation_json.h"
#include "registry/api/handlers/handlers.h"

namespace slicewatch {
namespace {

constexpr std::size_t kMaxSmallReservationWeight = 64;
constexpr std::size_t kReservationsPerStep = 10'000;

// Sends one reservation. It owns its values, so callbacks can copy it.
struct ReservationResponse {
  ReservationResponse(const RequestContext& context, const Query& query)
      : api(context.api), writer(context.writer), id(context.id), is_brief(query.is_enabled("brief")) {}
  explicit ReservationResponse(const RequestContext& context)
      : ReservationResponse(context, Query(context.request, {"brief"})) {}

  // Waits until the reservation has no uncommitted change, so that a client never sees a grant that could be lost.
  void send_after_commit() const {
    if (api.reservations.is_committed(id)) {
      send_now();
      return;
    }
    const auto retry = [*this] {
      api.updater.advance_state();
      send_after_commit();
    };
    // The client of a new reservation gets an error, so its slices must be released instead of waiting for the TTL.
    const auto roll_back = [*this] {
      api.updater.advance_state();
      if (is_new)
        api.updater.modify_state(
            [&](Time /*now*/) { api.reservations.release_reservation(id, {"the registry", true}); });
    };
    api.run_after_commit(
        writer, retry,
        is_new ? "the reservation is withdrawn (after a failover, release it to be sure) because the commit failed"
               : "the reservation has changed, but the commit failed",
        roll_back);
  }

  void send_now() const try {
    const ReservationView view = api.reservations.get_view(id);
    const auto& slices = view.reservation->slices;
    const auto& requirements = view.reservation->spec.requirements;
    const int status_if_new = slices.empty() ? 202 : 201;
    const std::size_t slice_weight = is_brief || slices.empty() ? 1 : slices.front().hosts.size();
    const std::size_t weight = (slices.size() * slice_weight) + requirements.worker_selectors.size() +
                               requirements.filter.selector.count_values();
    api.encoder.send_response(
        writer, [view, is_brief = is_brief](WallOffset offset) { return encode_reservation(view, is_brief, offset); },
        {is_new ? status_if_new : 200}, weight <= kMaxSmallReservationWeight);
  } catch (const OperationError& error) {
    send_operation_error(writer, error);
  }

  ApiServices& api;
  ResponseWriter writer;
  std::string id;
  bool is_brief;
  bool is_new = false;
};

void handle_put_reservation(const RequestContext& context) {
  const std::string id = parse_identifier(context.id, kMaxNameBytes);
  const Json document = parse_json(context.request.body);
  const ReservationSpec spec = reservation_spec_from_json(JsonField(document));
  ReservationResponse response(context);
  context.api.updater.modify_state([&](Time now) {
    response.is_new = context.api.reservations.put_reservation(id, spec, context.get_caller(), now);
  });
  response.send_after_commit();
}

void handle_renew_reservation(const RequestContext& context) {
  Reservations& reservations = context.api.reservations;
  const ReservationResponse response(context);
  if (reservations.contains(response.id))
    reservations.renew_reservation(response.id, context.get_caller(), context.now);
  // The lease is already renewed, so encoding a large response or explaining a queued reservation can be deferred.
  context.api.scheduler.can_encode(context.writer.get_client_id()) && !reservations.is_queued(response.id)
      ? response.send_after_commit()
      : context.api.resume_later(context.writer, [response] { response.send_after_commit(); });
}

void handle_swap_slices(const RequestContext& context) {
  std::vector<std::string> slice_names;
  read_optional_field(context.request, "slices", [&](const JsonField& field) {
    slice_names = field.decode_array([](const JsonField& name) { return name.get_string(); }, kMaxNamedSlices);
  });
  const ReservationResponse response(context);
  const std::string idempotency_key = parse_idempotency_key(context.request);
  context.api.updater.modify_state([&](Time now) {
    context.api.reservations.swap_slices(response.id, slice_names, context.get_caller(), now, idempotency_key);
  });
  response.send_after_commit();
}

void handle_reclaim_reservation(const RequestContext& context) {
  const ReservationResponse response(context);
  std::optional<std::int64_t> fence;
  read_optional_field(context.request, "fence", [&](const JsonField& field) { fence = field.get_int64(0, INT64_MAX); });
  context.api.updater.modify_state(
      [&](Time now) { context.api.reservations.reclaim_reservation(response.id, context.get_caller(), now, fence); });
  response.send_after_commit();
}

void handle_release_reservation(const RequestContext& context) {
  context.api.updater.modify_state([&](Time /*now*/) {
    context.api.reservations.release_reservation(std::string(context.id), context.get_caller());
  });
  context.send_after_commit({.status = 204});
}

void handle_get_reservation(const RequestContext& context) {
  const Query query(context.request, {"brief", "version", "wait_seconds"});
  const ReservationResponse response(context, query);
  const auto client_version = query.parse_parameter("version", parse_name);
  if (!client_version && !query.get_string("wait_seconds").empty())
    throw InputError("wait_seconds requires the parameter version");
  const auto is_ready = [&reservations = context.api.reservations, id = response.id, client_version] {
    return !reservations.contains(id) || client_version != reservations.get_version(id);
  };
  context.api.long_polls.add_poll(make_reservation_topic(response.id), query.parse_wait_timeout(),
                                  {context.writer, is_ready, [response] { response.send_after_commit(); }});
}

void send_reservation_page(ApiServices& api, const ResponseWriter& writer, Page<ReservationView> page) {
  const auto respond = [&api, writer, views = std::move(page)] {
    api.encoder.send_response(writer, [views](WallOffset offset) {
      return encode_page("reservations", views,
                         [&](const ReservationView& view) { return encode_reservation(view, true, offset); });
    });
  };
  api.reservations.is_fully_committed()
      ? respond()
      : api.run_after_commit(writer, respond, "some reservations have changed, but the commit failed");
}

void handle_list_reservations(const RequestContext& context) {
  const Query query(context.request, {"owner", "subcluster", "after", "limit"});
  const auto is_selected =
      [owner = query.parse_parameter("owner", parse_token_name),
       subcluster = query.parse_parameter("subcluster", parse_label_value)](const Reservation& reservation) {
        return (!owner || owner == reservation.owner) &&
               (!subcluster || subcluster == reservation.spec.requirements.filter.subcluster);
      };
  const auto extend_page = [&reservations = context.api.reservations, is_selected,
                            page_request = query.parse_page_request(kReservationsPerStep)](auto page) {
    return reservations.list_reservations(is_selected, page_request, std::move(page));
  };
  read_page_incrementally<ReservationView>(
      context, extend_page, std::bind_front(send_reservation_page, std::ref(context.api), context.writer));
}

}  // namespace

void add_reservation_routes(std::vector<Route>& routes) {
  routes.push_back({"PUT /v1/reservations/{id}", kWriterRoles, handle_put_reservation});
  routes.push_back({"GET /v1/reservations/{id}", kReaderRoles, handle_get_reservation});
  routes.push_back({"DELETE /v1/reservations/{id}", kWriterRoles, handle_release_reservation});
  routes.push_back(
      {"POST /v1/reservations/{id}/renew", kWriterRoles, handle_renew_reservation, RequestClass::kCritical});
  routes.push_back({"POST /v1/reservations/{id}/swap", kWriterRoles, handle_swap_slices});
  routes.push_back({"POST /v1/reservations/{id}/reclaim", kWriterRoles, handle_reclaim_reservation});
  routes.push_back({"GET /v1/reservations", kReaderRoles, handle_list_reservations, RequestClass::kBulk});
}

}  // namespace slicewatch
