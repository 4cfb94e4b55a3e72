#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/chip_info.h"
#include "model/labels.h"
#include "util/enum_names.h"

namespace slicewatch {

enum class ChipKind : std::uint8_t { kTpu, kGpu, kNpu };
constexpr auto get_enum_names(ChipKind /*tag*/) { return make_string_array("tpu", "gpu", "npu"); }

enum class Health : std::uint8_t { kOk, kFailed, kUnknown };
constexpr auto get_enum_names(Health /*tag*/) { return make_string_array("ok", "failed", "unknown"); }

enum class ChipUse : std::uint8_t { kIdle, kBusy, kUnknown };
constexpr auto get_enum_names(ChipUse /*tag*/) { return make_string_array("idle", "busy", "unknown"); }

enum class Maintenance : std::uint8_t { kNone, kScheduled, kImminent, kPreempted };
constexpr auto get_enum_names(Maintenance /*tag*/) {
  return make_string_array("none", "scheduled", "imminent", "preempted");
}

// A process that has a chip open.
struct Holder {
  int pid = 0;
  std::string name;

  std::string to_string() const;
  auto operator<=>(const Holder&) const = default;
};

struct Chip {
  std::string id;  // the PCI address of its first function
  ChipKind kind = ChipKind::kTpu;
  Health health = Health::kUnknown;
  ChipUse use = ChipUse::kUnknown;
  std::string model;
  std::string detail;  // the cause, if `health` is not kOk
  std::vector<Holder> holders;
  ChipInfo info;

  bool operator==(const Chip&) const = default;
};

// The attributes that all hosts of a slice must agree on.
struct SliceShape {
  std::string pod_type;
  std::optional<std::string> topology;
  int host_count = 0;
  int chips_per_host = 0;
  bool is_ranked = false;  // if true, each position needs a host with that worker id; otherwise hosts are only counted

  // For example "v4-32 2x2x4 on 4 hosts of 4 chips".
  std::string to_string() const;
  bool operator==(const SliceShape&) const = default;
};

// The slice and position that a host reports.
struct Membership {
  std::string name;
  std::string scope;
  SliceShape shape;
  std::optional<int> worker_id;
  bool is_inferred = false;  // `shape.chips_per_host` is not declared, and is the highest chip count seen on this host
  std::string alias;         // set by the registry, never by the host

  const std::string& get_display_name() const { return alias.empty() ? name : alias; }
  bool operator==(const Membership&) const = default;
};

enum class MarkState : std::uint8_t { kFailed, kBusy, kCordoned, kRepaired };
constexpr auto get_enum_names(MarkState /*tag*/) { return make_string_array("failed", "busy", "cordoned", "repaired"); }

// A host status that another tool on the host has set.
struct Mark {
  MarkState state = MarkState::kFailed;
  std::string source;
  std::string reason;

  // For example "marked busy by slurm: job 7".
  std::string to_string() const;
  bool operator==(const Mark&) const = default;
};

struct Problem {
  std::string code;
  std::string message;

  bool operator==(const Problem&) const = default;
};

// The state that a host reports. It changes only when the host does.
struct Report {
  std::string host_id;
  std::string hostname;
  std::string address;
  int cpu_count = 0;
  Maintenance maintenance = Maintenance::kNone;
  std::int64_t memory_bytes = 0;
  std::vector<Chip> chips;
  std::optional<Membership> slice;
  Labels labels;
  std::vector<Problem> problems;
  std::vector<Mark> marks;
  std::string maintenance_window;  // start of the announced maintenance, in RFC 3339 format

  bool operator==(const Report&) const = default;
};

// Returns "" if `host` has no subcluster.
inline std::string_view get_subcluster(const Report& host) { return host.labels.get_subcluster(); }

inline bool is_simulated(const Report& host) { return host.labels.contains(kSimulatedLabel); }

// Returns the common prefix of the ids of all slices named `name`, for name lookups in an index ordered by id.
std::string make_slice_id_prefix(std::string_view name);

// Unlike a name, the id is unique across projects and zones. It needs no escaping in a URL or a shell.
std::string make_slice_id(const Membership& slice);

// Sets the labels that are derived from `report.slice`, replacing existing labels with the same keys.
void add_slice_labels(Report& report);

}  // namespace slicewatch
