#include "protocol/reservation_json.h"

#include <cmath>

#include "model/topology.h"
#include "model/workers.h"
#include "protocol/json_builder.h"
#include "protocol/report_json.h"
#include "util/time.h"

namespace slicewatch {
namespace {

// Each worker's environment in a TPU slice lists all workers, so the response size is quadratic in the slice size.
// Above this limit, job and slice variables are not repeated per worker.
constexpr std::size_t kMaxRepeatedBytes = std::size_t{8} << 20U;

void decode_requirements(const JsonField& field, SliceRequirements& result) {
  Filter& filter = result.filter;
  if (const auto type = field.find("type")) filter.type = type->parse_with(parse_accelerator_type);
  if (const auto topology = field.find("topology")) filter.topology = topology->parse_with(parse_topology).to_string();
  if (const auto subcluster = field.find("subcluster")) filter.subcluster = subcluster->parse_with(parse_label_value);
  if (const auto selector = field.find("selector")) filter.selector = selector->parse_with(Selector::parse);
  if (const auto chips = field.find("chips_per_host")) result.chips_per_host = chips->get_int(1, kMaxChipsPerHost);
  if (const auto chips = field.find("chips_per_worker")) result.chips_per_worker = chips->get_int(1, kMaxChipsPerHost);
  if (const auto names = field.find("names"))
    result.names =
        names->decode_array([](const JsonField& name) { return name.get_string(2 * kMaxNameBytes); }, kMaxNamedSlices);
  if (const auto selectors = field.find("worker_selectors")) {
    SelectorParser parser;
    const auto parse_selector = [&](std::string_view text) { return parser.parse(text); };
    result.worker_selectors =
        selectors->decode_array([&](const JsonField& item) { return item.parse_with(parse_selector); }, kMaxWorkers);
  }
  const auto slices = field.find("slices");
  result.slice_count =
      slices ? slices->get_int(1, kMaxReservedSlices) : std::max(1, static_cast<int>(result.names.size()));
  result.validate();
}

void add_worker(JsonWriter& json, const JobWorker& worker, const ReservationView& view) {
  json.add_field("rank", worker.rank).add_field("slice_index", worker.slice_index);
  json.add_field("worker_id", worker.worker_id).add_field("local_rank", worker.local_rank);
  json.add_field("host_id", worker.host->host_id).add_field("hostname", worker.host->hostname);
  json.add_field("address", worker.host->address).add_key("chips").add_values(worker.chips);
  json.add_key("env").add_map(worker.env);
  if (const auto& selectors = view.reservation->spec.requirements.worker_selectors; !selectors.empty()) {
    const std::string slice_name = to_label_value(view.conditions.at(worker.slice_index).name);
    json.add_field("selector", selectors.at(worker.rank).replace_key_terms(kSliceNameLabel, slice_name).to_string());
  }
}

// `environments` is empty, or has one element per slice.
void add_slices(JsonWriter& json, const ReservationView& view, const std::vector<JobEnvironment>& environments) {
  json.add_key("slices").add_objects(view.conditions, [&](const SliceCondition& slice) {
    json.add_field("id", slice.id).add_field("name", slice.name);
    json.add_key("fault").add_string_or_null(slice.fault).add_key("notice").add_string_or_null(slice.notice);
    add_shape(json, view.reservation->slices.front().shape, "hosts");
    if (!environments.empty()) json.add_key("env").add_map(environments[&slice - view.conditions.data()]);
  });
}

void add_layout(JsonWriter& json, const ReservationView& view) {
  const Reservation& reservation = *view.reservation;
  const JobEnvironment job_env = build_job_environment(reservation);
  const SliceShape& shape = reservation.slices.front().shape;
  std::vector<JobEnvironment> slice_envs;
  std::size_t repeated_bytes = 0;
  while (slice_envs.size() < reservation.slices.size()) {
    for (const auto& [name, value] : slice_envs.emplace_back(build_slice_environment(reservation, slice_envs.size())))
      repeated_bytes +=
          value.size() * shape.host_count * reservation.spec.requirements.get_workers_per_host(shape.chips_per_host);
  }
  const bool is_complete = repeated_bytes <= kMaxRepeatedBytes;
  add_slices(json, view, slice_envs);
  json.add_field("worker_env_complete", is_complete).add_key("env").add_map(job_env).add_key("workers").add_array([&] {
    for_each_worker(reservation, [&](JobWorker worker) {
      if (is_complete) {
        worker.env.insert(job_env.begin(), job_env.end());
        worker.env.insert(slice_envs[worker.slice_index].begin(), slice_envs[worker.slice_index].end());
      }
      json.add_object([&] { add_worker(json, worker, view); });
    });
  });
}

}  // namespace

Json spec_to_json(const ReservationSpec& spec) {
  const SliceRequirements& requirements = spec.requirements;
  return {{"type", requirements.filter.type ? Json(requirements.filter.type->to_string()) : Json()},
          {"topology", to_nullable_json(requirements.filter.topology)},
          {"subcluster", to_nullable_json(requirements.filter.subcluster)},
          {"selector", requirements.filter.selector.to_string()},
          {"chips_per_host", to_nullable_json(requirements.chips_per_host)},
          {"chips_per_worker", to_nullable_json(requirements.chips_per_worker)},
          {"names", requirements.names},
          {"worker_selectors", to_json_array(requirements.worker_selectors, std::mem_fn(&Selector::to_string))},
          {"slices", requirements.slice_count},
          {"ttl_seconds", ttl_to_json(spec.ttl)},
          {"priority", to_string(spec.priority)},
          {"queue", spec.should_queue}};
}

ReservationSpec reservation_spec_from_json(const JsonField& field) {
  field.reject_unknown_keys({"type", "topology", "subcluster", "selector", "chips_per_host", "chips_per_worker",
                             "names", "worker_selectors", "slices", "ttl_seconds", "priority", "queue"});
  ReservationSpec spec;
  decode_requirements(field, spec.requirements);
  if (const auto ttl = field.find("ttl_seconds")) spec.ttl = ttl_from_json(*ttl);
  if (const auto priority = field.find("priority")) spec.priority = priority->parse_with(parse_enum<Priority>);
  if (const auto queue = field.find("queue")) spec.should_queue = queue->get_bool();
  return spec;
}

Millis ttl_from_json(const JsonField& field) {
  const double seconds = field.get_double();
  if (seconds < 1 || seconds > kMaxTtlSeconds)
    field.throw_error(fmt::format("must be from 1 to {} seconds (30 days)", kMaxTtlSeconds));
  return Millis(std::llround(seconds * 1000));
}

Json ttl_to_json(Millis ttl) { return thousandths_to_json(ttl.count()); }

std::string encode_reservation(const ReservationView& view, bool brief, WallOffset clock) {
  const Reservation& reservation = *view.reservation;
  const bool is_queued = reservation.slices.empty();
  const Json summary{{"id", reservation.id},
                     {"state", to_string(view.get_state())},
                     {"version", view.get_version()},
                     {"owner", reservation.owner},
                     {"fence", is_queued ? Json() : Json(reservation.fence)},
                     {"created", format_rfc3339(clock.to_wall(reservation.created_at))},
                     {"granted", is_queued ? Json() : Json(format_rfc3339(clock.to_wall(reservation.granted_at)))},
                     {"expires", format_rfc3339(clock.to_wall(view.expires_at))},
                     {"wanted", spec_to_json(reservation.spec)},
                     {"waiting_for", to_nullable_json(view.waiting_for)}};
  return encode_object([&](JsonWriter& json) {
    json.add_members(summary);
    brief || is_queued ? add_slices(json, view, {}) : add_layout(json, view);
    if (is_queued && !brief) json.add_key("workers").add_array([] {});
  });
}

}  // namespace slicewatch
