#include "protocol/event_json.h"
#include "registry/api/handlers/handlers.h"

namespace slicewatch {
namespace {

std::int64_t parse_sequence(std::string_view text) {
  if (!is_number(text) || text.size() > 15) throw InputError("{} is not an event sequence number", quote_text(text));
  return std::stoll(std::string(text));
}

EventFilter parse_event_filter(const Query& query) {
  const auto parse_id = [](std::string_view text) {
    if (text.size() > kMaxNameBytes) throw InputError("an id or name has at most {} bytes", kMaxNameBytes);
    return std::string(text);
  };
  const auto parse_types = [](std::string_view text) {
    return std::vector(std::from_range,
                       std::set(std::from_range, split(text, ',')) | std::views::transform(parse_event_type));
  };
  return {query.parse_parameter("type", parse_types).value_or(std::vector<std::string>()),
          query.parse_parameter("slice", parse_id).value_or(""), query.parse_parameter("host", parse_id).value_or(""),
          query.parse_parameter("reservation", parse_id).value_or("")};
}

// Encodes the first `limit` matching events after `after_sequence`, or with `selects_newest` the last `limit`.
std::string encode_event_page(const History::Snapshot& snapshot, const EventFilter& filter, std::int64_t after_sequence,
                              std::size_t limit, bool selects_newest) {
  std::vector<const Event*> matches;
  for (const EventBatch& batch : snapshot.batches) {
    if (!selects_newest && matches.size() > limit) break;
    for (const Event& event : *batch) {
      if (event.sequence > after_sequence && event.sequence <= snapshot.last_sequence && filter.matches(event))
        matches.push_back(&event);
    }
  }
  const std::size_t event_count = std::min(matches.size(), limit);
  const auto page = selects_newest ? std::span(matches).last(event_count) : std::span(matches).first(event_count);
  const auto cursor = !selects_newest && matches.size() > limit ? std::optional(page.back()->sequence) : std::nullopt;
  return encode_object([&](JsonWriter& json) {
    json.add_key("events").add_array([&] {
      for (const Event* event : page) json.add_raw(encode_event(*event));
    });
    json.add_field("next", cursor).add_field("last", snapshot.last_sequence);
  });
}

// Sends `encode(snapshot, now, offset)` for a snapshot of the events after `sequence`. First waits until the events of
// all earlier changes are committed. If the commit fails, the response omits those events.
void send_history(const RequestContext& context, std::int64_t sequence, const auto& encode) {
  ApiServices& api = context.api;
  const auto respond = [&api, writer = context.writer, sequence, encode] {
    api.encoder.send_response(writer,
                              std::bind_front(encode, api.history.make_snapshot(sequence), get_monotonic_time()));
  };
  const auto on_commit = [&api, writer = context.writer, respond](const auto& /*error*/) {
    api.resume_later(writer, respond);
  };
  api.history.is_fully_committed() ? respond() : api.store_writer.wait_for_commit(on_commit);
}

void handle_get_events(const RequestContext& context) {
  const Query query(context.request, {"after", "limit", "newest", "type", "slice", "host", "reservation"});
  auto after_sequence = query.parse_parameter("after", parse_sequence);
  if (const auto last_event_id = find_field_value(context.request.headers, "Last-Event-ID"); !last_event_id.empty())
    after_sequence = with_error_context("Last-Event-ID", [&] { return parse_sequence(last_event_id); });
  const EventFilter filter = parse_event_filter(query);
  const History& history = context.api.history;
  // 0 selects the oldest retained event.
  if (after_sequence == 0) after_sequence = history.get_pruned_sequence();
  if (after_sequence &&
      (after_sequence < history.get_pruned_sequence() || after_sequence > history.get_last_sequence()))
    throw HttpError(410, format_history_gap(*after_sequence, history));

  if (find_field_value(context.request.headers, "Accept").contains("text/event-stream")) {
    context.api.event_streams.add_subscriber(context.writer, context.token, filter,
                                             after_sequence.value_or(history.get_last_sequence()));
    return;
  }
  const std::int64_t sequence = after_sequence.value_or(0);
  const std::size_t limit = query.parse_page_request().limit;
  const bool selects_newest = query.is_enabled("newest");
  send_history(context, sequence, [=](const History::Snapshot& snapshot, Time /*now*/, WallOffset /*offset*/) {
    return encode_event_page(snapshot, filter, sequence, limit, selects_newest);
  });
}

void handle_get_slice_history(const RequestContext& context) {
  Query::check_empty(context.request);
  if (context.api.slices.find_slices(context.id).empty())
    throw HttpError(404, fmt::format("no slice has the name or id {}; for a forgotten slice, query the events",
                                     quote_text(context.id)));
  const SharedVerdict slice = resolve_slice(context, context.id);
  send_history(context, 0, [slice](const History::Snapshot& snapshot, Time now, WallOffset offset) {
    return encode_timeline(*slice, make_timeline(*slice, snapshot.batches, snapshot.last_sequence, now), offset);
  });
}

}  // namespace

void add_event_routes(std::vector<Route>& routes) {
  routes.push_back({"GET /v1/events", kReaderRoles, handle_get_events, RequestClass::kBulk});
  routes.push_back({"GET /v1/slices/{id}/history", kReaderRoles, handle_get_slice_history, RequestClass::kBulk});
}

}  // namespace slicewatch
