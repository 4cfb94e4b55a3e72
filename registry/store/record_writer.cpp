#include "protocol/json_builder.h"
#include "protocol/report_json.h"
#include "protocol/request_json.h"
#include "protocol/reservation_json.h"
#include "registry/store/records.h"

namespace slicewatch {
namespace {

struct RecordWriter {
  WallOffset clock;
  JsonWriter json;

  std::int64_t to_unix_millis(Time time) const { return clock.to_wall(time).time_since_epoch().count(); }

  void write_value(const HostRecord& host) {
    json.add_object([&] {
      json.add_key("report").add_object([&] { add_report(json, *host.report); });
      json.add_field("revision", host.revision)
          .add_field("key_sha256", to_hex(host.key_digest))
          .add_field("interval_ms", host.interval.count());
      if (!host.metrics_enabled) json.add_field("metrics", false);
      if (host.joined_at != Time::min()) json.add_field("joined", to_unix_millis(host.joined_at));
      if (const auto& death = host.death)
        json.add_key("death").add_document({{"heard", to_unix_millis(death->last_heartbeat_time)},
                                            {"died", to_unix_millis(death->death_time)},
                                            {"uptime_ms", death->uptime.count()}});
    });
  }

  void write_value(const Verdict& slice) {
    json.add_object([&] {
      json.add_field("state", to_string(slice.state)).add_field("since", to_unix_millis(slice.since));
      json.add_key("shape").add_object([&] { add_shape(json, slice.shape, "hosts"); });
      json.add_key("reasons").add_array([&] {
        for (const Reason& reason : slice.reasons) {
          if (reason.is_persistent()) write_value(reason);
        }
      });
    });
  }

  void write_value(const Reason& reason) {
    json.add_object([&] {
      json.add_field("code", to_string(reason.code)).add_field("since", to_unix_millis(reason.since));
      if (reason.worker_id) json.add_field("worker_id", reason.worker_id);
      if (!reason.host_id.empty()) json.add_field("host_id", reason.host_id);
    });
  }

  void write_value(const Token& token) {
    json.add_document({{"role", to_string(token.role)},
                       {"sha256", to_hex(token.digest)},
                       {"created", to_unix_millis(token.created_at.value_or(Time()))}});
  }

  void add_held_slice(const HeldSlice& slice) {
    json.add_field("id", slice.id).add_field("name", slice.name).add_field("scope", slice.scope);
    json.add_key("shape").add_object([&] { add_shape(json, slice.shape, "hosts"); });
    json.add_key("hosts").add_objects(slice.hosts, [&](const HeldHost& host) {
      json.add_field("host_id", host.host_id)
          .add_field("hostname", host.hostname)
          .add_field("address", host.address)
          .add_field("key_tag", host.key_tag);
    });
  }

  void add_common_fields(const auto& record) {
    json.add_field("owner", record.owner).add_key("spec").add_document(spec_to_json(record.spec));
    json.add_field("arrival", record.arrival).add_field("created", to_unix_millis(record.created_at));
  }

  void write_value(const Reservation& reservation) {
    json.add_object([&] {
      add_common_fields(reservation);
      json.add_field("fence", reservation.fence).add_field("granted", to_unix_millis(reservation.granted_at));
      if (!reservation.swap_key.empty()) json.add_field("swap_key", reservation.swap_key);
      json.add_key("slices").add_objects(reservation.slices, [&](const HeldSlice& slice) { add_held_slice(slice); });
    });
  }

  void write_value(const PlacedRequest& placed) {
    json.add_object([&] {
      add_common_fields(*placed.request);
      json.add_key("host_ids").add_values(placed.host_ids);
    });
  }

  void write_value(const Cordon& cordon) {
    json.add_document({{"name", cordon.name},
                       {"reason", cordon.reason},
                       {"by", cordon.created_by},
                       {"since", to_unix_millis(cordon.since)},
                       {"address", cordon.address}});
  }

  // An array instead of an object, because field names would take most of the space.
  void write_value(const Event& event) {
    json.add_array([&] {
      json.add_value(event.sequence)
          .add_value(event.wall_time.time_since_epoch().count())
          .add_value(to_string(event.kind));
      json.add_value(event.action).add_value(event.message).add_value(event.subject.id).add_value(event.subject.name);
      json.add_value(event.slice.id)
          .add_value(event.slice.name)
          .add_string_or_null(event.previous_state ? to_string(*event.previous_state) : "");
      for (const EntityRef& host : event.faulty_hosts) json.add_value(host.id).add_value(host.name);
    });
  }

  void write_value(const std::vector<Event>& events) {
    json.add_object([&] {
      json.add_field("uptime_ms", events.back().uptime.count()).add_key("events").add_array([&] {
        for (const Event& event : events) write_value(event);
      });
    });
  }

  void write_value(const HostShape& shape) { json.add_document(host_shape_to_json(shape)); }
  void write_value(const Digest& digest) { json.add_value(to_hex(digest)); }
  void write_value(std::int64_t counter) { json.add_value(counter); }
  void write_value(const std::string& secret) { json.add_value(secret); }
};

}  // namespace

std::vector<Store::Write> encode_changes(const WriteBatch& changes, WallOffset clock) {
  std::vector<Store::Write> writes;
  const auto encode_records = [&](std::string_view prefix, const auto& records) {
    for (const auto& [id, value] : records) {
      writes.push_back({std::string(prefix) + id});
      if (!value) continue;
      RecordWriter writer{clock};
      writer.write_value(*value);
      writes.back().value = writer.json.take_text();
    }
  };
  WriteBatch::for_each_kind(encode_records, changes);
  return writes;
}

}  // namespace slicewatch
