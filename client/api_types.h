#pragma once

// The API's resources as clients receive them. docs/api.md describes the fields. A null string is empty here.

#include "model/demand.h"
#include "model/slice_state_counts.h"
#include "model/token.h"
#include "model/workers.h"
#include "protocol/json.h"

namespace slicewatch {

struct SliceInfo {
  struct Reason {
    std::string code, message, host_id;
    WallTime since;
  };
  struct Host {
    std::string id, hostname, address;
    std::optional<int> worker_id;
    HostState state{};
  };

  std::string id, name, scope, summary;
  SliceShape shape;
  SliceState state{};
  WallTime since;
  bool is_simulated = false;
  int alive_host_count = 0;
  std::vector<Reason> reasons;  // only the first in a brief result
  std::vector<Host> hosts;      // empty in a brief result
};

enum class CordonKind : std::uint8_t { kHost, kSlice };
constexpr auto get_enum_names(CordonKind /*tag*/) { return make_string_array("host", "slice"); }

struct CordonInfo {
  CordonKind kind{};
  std::string id, name, reason, author;
  WallTime since;
};

struct HostInfo {
  Report report;
  HostState state{};
  WallTime last_heartbeat_time;
  std::string reservation_id;
  std::optional<CordonInfo> cordon;
};

struct CapacityInfo {
  struct Group {
    std::string subcluster, model;
    int host_count = 0;
    double chips = 0, busy_chips = 0, reserved_chips = 0, cpus = 0, memory_bytes = 0;
  };

  Group total;
  std::vector<Group> groups;
};

struct EventInfo {
  std::int64_t sequence = 0;
  std::string time;  // RFC 3339, with milliseconds
  std::string type, message, reservation_id, hostname, slice_name;
};

struct SliceHistoryInfo {
  struct StateDuration {
    SliceState state{};
    Millis duration{};
    double fraction = 0;
  };
  struct Culprit {
    std::string host_id, hostname;
    int break_count = 0;
  };

  std::string name;
  WallTime start_time;
  std::vector<StateDuration> states;
  std::vector<Culprit> culprits;
  std::vector<EventInfo> events;
};

struct ReservationInfo {
  struct Slice {
    std::string name, fault, notice;
    JobEnvironment environment;
  };
  struct Worker {
    int rank = 0, slice_index = 0, worker_id = 0, local_rank = 0;  // `slice_index` is a valid index of `slices`
    std::string hostname, address;
    std::vector<int> chips;
    JobEnvironment environment;
  };

  std::string id, owner, version, waiting_for;
  ReservationState state{};
  std::optional<std::int64_t> fence;  // absent while queued
  WallTime creation_time, expiry_time;
  std::optional<ReservationSpec> spec;  // absent if it has requirements that this version cannot decode
  std::vector<Slice> slices;
  std::vector<Worker> workers;  // empty in a brief result, as are the environments
  JobEnvironment environment;
};

struct RequestInfo {
  struct Allocation {
    std::string hostname, address;
    std::size_t bundle_count = 0;
    Resources resources;
  };

  std::string requester, owner, subcluster;
  Priority priority{};
  int bundle_count = 0, unmet_count = 0;
  bool includes_remaining = false;
  WallTime creation_time, expiry_time;
  std::vector<Allocation> allocations;  // empty in a listing
};

struct SubclusterDemandInfo {
  struct Entry {
    std::string type, topology;  // only for slices
    Resources resources;         // only for bundles
    std::string selector;
    int requested_count = 0, unmet_count = 0;
  };
  struct Supply {
    std::string id, name;
    HostShape shape;
    int live_host_count = 0;
  };

  std::string subcluster;
  std::vector<Entry> slices, bundles;
  std::vector<Supply> host_shapes;
};

struct TokenInfo {
  std::string name, last_host_id;
  Role role{};
  std::optional<WallTime> creation_time, last_use_time;
  // Only in the result of `create_token`.
  std::string secret, join_string;
  std::vector<std::string> registry_urls;
};

// The decoders throw InputError, and ignore unknown fields.
SliceInfo decode_slice_info(const JsonField& slice);
SliceStateCounts decode_slice_counts(const JsonField& object);
CordonInfo decode_cordon_info(const JsonField& cordon);
HostInfo decode_host_info(const JsonField& host);
CapacityInfo decode_capacity_info(const JsonField& capacity);
EventInfo decode_event_info(const JsonField& event);
SliceHistoryInfo decode_history_info(const JsonField& object);
ReservationInfo decode_reservation_info(const JsonField& reservation);
RequestInfo decode_request_info(const JsonField& request);
std::vector<SubclusterDemandInfo> decode_demand_info(const JsonField& demand);
TokenInfo decode_token_info(const JsonField& token);

}  // namespace slicewatch
