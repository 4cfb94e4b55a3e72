#include "registry/store/records.h"

#include <algorithm>

#include "protocol/json_builder.h"
#include "protocol/report_json.h"
#include "protocol/request_json.h"
#include "protocol/reservation_json.h"
#include "registry/store/secret_files.h"

namespace slicewatch {
namespace {

constexpr std::int64_t kMaxExactInteger = std::int64_t{1} << 53;

std::int64_t read_non_negative(const JsonField& field) { return field.get_int64(0, kMaxExactInteger); }

WallTime read_wall_time(const JsonField& field) {
  return WallTime(Millis(field.get_int64(-kMaxExactInteger, kMaxExactInteger)));
}

// Each `read_record` overload decodes one type of record.
struct RecordReader {
  WallOffset clock;
  Time now;
  std::string id;

  Time read_time(const JsonField& field) const { return std::min(now, clock.from_wall(read_wall_time(field))); }

  // Format 1 has no uptime, so the retention period restarts at the migration.
  static Millis read_uptime(const JsonField& field) {
    const auto uptime = field.find("uptime_ms");
    return Millis(uptime ? read_non_negative(*uptime) : 0);
  }

  void read_record(const JsonField& field, std::optional<HostRecord>& output) const {
    HostRecord record{.report = std::make_shared<const Report>(report_from_json(field.at("report")))};
    if (record.report->host_id != id) field.throw_error("has a report whose host_id differs from the key");
    record.revision = field.at("revision").get_string();
    record.key_digest = field.at("key_sha256").parse_with(parse_hex_digest);
    record.interval = Millis(field.at("interval_ms").get_int64(1, kMaxInterval.count()));
    if (const auto metrics = field.find("metrics")) record.metrics_enabled = metrics->get_bool();
    if (const auto joined = field.find("joined")) record.joined_at = read_time(*joined);
    if (const auto death = field.find("death"))
      record.death = {read_time(death->at("heard")), read_time(death->at("died")), read_uptime(*death)};
    output = std::move(record);
  }

  Reason read_reason(const JsonField& field) const {
    Reason reason{.code = field.at("code").parse_with(parse_enum<ReasonCode>), .since = read_time(field.at("since"))};
    reason.host_id = field.get_string_or_empty("host_id");
    if (const auto worker_id = field.find("worker_id")) reason.worker_id = worker_id->get_int(0, kMaxWorkerId);
    return reason;
  }

  void read_record(const JsonField& field, SharedVerdict& output) const {
    Verdict verdict{.id = id};
    verdict.state = field.at("state").parse_with(parse_enum<SliceState>);
    verdict.shape = shape_from_json(field.at("shape"), "hosts");
    verdict.since = read_time(field.at("since"));
    verdict.reasons = field.at("reasons").decode_array(std::bind_front(&RecordReader::read_reason, this));
    // The order of reason codes is not part of the format.
    std::ranges::sort(verdict.reasons, {}, &Reason::get_key);
    output = std::make_shared<const Verdict>(std::move(verdict));
  }

  void read_record(const JsonField& field, std::optional<Token>& output) const {
    output = {parse_token_name(id), field.at("role").parse_with(parse_enum<Role>),
              field.at("sha256").parse_with(parse_hex_digest), read_time(field.at("created"))};
  }

  static HeldSlice read_held_slice(const JsonField& field) {
    HeldSlice slice{field.at("id").get_string(), field.at("name").get_string(),
                    shape_from_json(field.at("shape"), "hosts")};
    slice.hosts = field.at("hosts").decode_array([](const JsonField& host) {
      return HeldHost{host.at("host_id").get_string(), host.get_string_or_empty("hostname"),
                      host.get_string_or_empty("address"), host.get_string_or_empty("key_tag")};
    });
    slice.scope = field.get_string_or_empty("scope");
    if (std::ssize(slice.hosts) != slice.shape.host_count)
      field.throw_error("has a host count that differs from its shape");
    return slice;
  }

  void read_record(const JsonField& field, SharedReservation& output) const {
    output = std::make_shared<const Reservation>(
        Reservation{id, field.at("owner").get_string(), reservation_spec_from_json(field.at("spec")),
                    read_non_negative(field.at("arrival")), read_time(field.at("created")),
                    read_non_negative(field.at("fence")), read_time(field.at("granted")),
                    field.at("slices").decode_array(read_held_slice), field.get_string_or_empty("swap_key")});
  }

  void read_record(const JsonField& field, std::optional<PlacedRequest>& output) const {
    const auto request = std::make_shared<const Request>(
        Request{id, field.at("owner").get_string(), request_spec_from_json(field.at("spec")),
                read_non_negative(field.at("arrival")), read_time(field.at("created"))});
    const auto read_host_id = [](const JsonField& element) { return element.get_string(); };
    output = {request, field.at("host_ids").decode_array(read_host_id, request->spec.bundles.size())};
  }

  void read_record(const JsonField& field, SharedCordon& output) const {
    output = std::make_shared<const Cordon>(Cordon{field.get_string_or_empty("name"),
                                                   field.get_string_or_empty("reason"), field.get_string_or_empty("by"),
                                                   read_time(field.at("since")), field.get_string_or_empty("address")});
  }

  Event read_event(const JsonField& row) const {
    const auto read_entity = [&](std::size_t index) {
      return EntityRef{row.get_element(index).get_string(), row.get_element(index + 1).get_string()};
    };
    Event event{row.get_element(2).parse_with(parse_enum<EventKind>), row.get_element(3).get_string(), read_entity(5),
                row.get_element(4).get_string(), read_entity(7)};
    parse_event_type(event.get_type());
    for (std::size_t index = 10; index < row.get_json().size(); index += 2)
      event.faulty_hosts.push_back(read_entity(index));
    if (!row.get_element(9).get_json().is_null())
      event.previous_state = row.get_element(9).parse_with(parse_enum<SliceState>);
    event.sequence = row.get_element(0).get_int64(1, kMaxExactInteger);
    event.monotonic_time = read_time(row.get_element(1));
    event.wall_time = read_wall_time(row.get_element(1));
    return event;
  }

  void read_record(const JsonField& field, EventBatch& output) const {
    // In format 1, the record is a bare list of events.
    const bool is_list = field.get_json().is_array();
    auto events = (is_list ? field : field.at("events")).decode_array(std::bind_front(&RecordReader::read_event, this));
    const Millis uptime = is_list ? Millis(0) : read_uptime(field);
    for (Event& event : events) event.uptime = uptime;
    output = std::make_shared<const std::vector<Event>>(std::move(events));
    if (output->empty()) field.throw_error("has no events");
  }

  void read_record(const JsonField& field, std::optional<std::string>& output) const {
    check_secret(id, field.get_string());
    output = field.get_string();
  }

  static void read_record(const JsonField& field, std::optional<Digest>& output) {
    output = field.parse_with(parse_hex_digest);
  }
  static void read_record(const JsonField& field, std::optional<HostShape>& output) {
    output = host_shape_from_json(field);
  }
  static void read_record(const JsonField& field, std::optional<std::int64_t>& output) {
    output = read_non_negative(field);
  }
};

}  // namespace

Store::Visitor make_record_reader(WriteBatch& output, WallOffset clock, Time now) {
  return [&output, clock, now](std::string_view key, std::string_view value) {
    const Json document = parse_json(value);
    bool has_matching_prefix = false;
    const auto read_if_prefix_matches = [&](std::string_view prefix, auto& records) {
      if (!key.starts_with(prefix)) return;
      const RecordReader reader{clock, now, std::string(key.substr(prefix.size()))};
      reader.read_record(JsonField(document), records.try_emplace(records.end(), reader.id)->second);
      has_matching_prefix = true;
    };
    WriteBatch::for_each_kind(read_if_prefix_matches, output);
    if (!has_matching_prefix) throw InputError("unknown key prefix");
  };
}

WriteBatch load_records(Store& store, WallOffset clock, Time now) {
  WriteBatch records;
  store.load(make_record_reader(records, clock, now));
  return records;
}

}  // namespace slicewatch
