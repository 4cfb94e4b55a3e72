#pragma once

#include <tuple>

#include "agent/collect/nvml_probe.h"
#include "os/clock.h"
#include "probes/marks/marks.h"
#include "protocol/json_builder.h"

namespace slicewatch {

// JSON for the state files and the output of the NVML child. The keys are part of state file format 1 and must not
// change. The from_json functions throw if a key is missing or invalid.

// Pairs of a JSON key and a member. Specialize it to define to_json and from_json for `Struct`.
template <typename Struct>
inline constexpr auto kJsonKeys = std::tuple{};
template <>
inline constexpr auto kJsonKeys<KernelLogFacts> =
    std::tuple{std::pair{"xids", &KernelLogFacts::xids}, std::pair{"last_sequence", &KernelLogFacts::last_sequence}};
template <>
inline constexpr auto kJsonKeys<MarkTimestamp> = std::tuple{
    std::pair{"modified_ms", &MarkTimestamp::modified_ms}, std::pair{"written_ms", &MarkTimestamp::written_ms},
    std::pair{"was_observed", &MarkTimestamp::was_observed}, std::pair{"was_in_future", &MarkTimestamp::was_in_future}};
template <>
inline constexpr auto kJsonKeys<Holder> = std::tuple{std::pair{"pid", &Holder::pid}, std::pair{"name", &Holder::name}};
template <>
inline constexpr auto kJsonKeys<GpuReading> =
    std::tuple{std::pair{"name", &GpuReading::name},
               std::pair{"uuid", &GpuReading::uuid},
               std::pair{"minor", &GpuReading::minor},
               std::pair{"unknown_to_driver", &GpuReading::is_unknown_to_driver},
               std::pair{"excluded", &GpuReading::is_excluded},
               std::pair{"answered", &GpuReading::is_current},
               std::pair{"handle_error", &GpuReading::handle_error},
               std::pair{"query_error", &GpuReading::query_error},
               std::pair{"memory_bytes", &GpuReading::memory_bytes},
               std::pair{"mig", &GpuReading::is_mig_enabled},
               std::pair{"processes", &GpuReading::process_count},
               std::pair{"holders", &GpuReading::holders},
               std::pair{"uncorrected_ecc", &GpuReading::uncorrected_ecc_count},
               std::pair{"remap_failed", &GpuReading::has_remap_failure},
               std::pair{"recovery_action", &GpuReading::recovery_action},
               std::pair{"active_nvlinks", &GpuReading::active_nvlink_count},
               std::pair{"fabric_state", &GpuReading::fabric_state},
               std::pair{"fabric_status", &GpuReading::fabric_status},
               std::pair{"fabric_health_summary", &GpuReading::fabric_health_summary},
               std::pair{"fabric_health_mask", &GpuReading::fabric_health_mask},
               std::pair{"domain", &GpuReading::domain}};
template <>
inline constexpr auto kJsonKeys<NvmlFacts> =
    std::tuple{std::pair{"gpus", &NvmlFacts::gpus}, std::pair{"error", &NvmlFacts::error},
               std::pair{"stalled", &NvmlFacts::is_stalled}};

template <typename Struct>
concept HasJsonKeys = std::tuple_size_v<decltype(kJsonKeys<Struct>)> != 0;

template <HasJsonKeys Struct>
void to_json(Json& json, const Struct& object) {
  json = std::apply([&](const auto&... key) { return Json::object({{key.first, object.*key.second}...}); },
                    kJsonKeys<Struct>);
}

template <HasJsonKeys Struct>
void from_json(const Json& json, Struct& object) {
  std::apply([&](const auto&... key) { (json.at(key.first).get_to(object.*key.second), ...); }, kJsonKeys<Struct>);
}

inline Millis decode_millis(const Json& json) { return Millis(json.get<std::int64_t>()); }

inline void to_json(Json& json, const PersistentHostState& state) {
  json = {{"host_id", state.host_id},
          {"chips", state.chip_models},
          {"domain", state.domain},
          {"min_chip_count", state.min_chip_count}};
}

inline void from_json(const Json& json, PersistentHostState& state) {
  state = {json.at("host_id"), json.at("chips"), json.at("domain"),
           std::clamp(json.value("min_chip_count", 0), 0, kMaxChipsPerHost)};
  // These values become labels and names, so a corrupt file would make the registry reject the report.
  if (std::ssize(state.chip_models) > kMaxChipsPerHost)
    throw InputError("more than {} chips are listed", kMaxChipsPerHost);
  for (const auto& [address, model] : state.chip_models) {
    if (parse_accelerator_type(model).to_string() != model)
      throw InputError("{} is not a chip model", quote_text(model));
  }
  if (!state.domain.empty()) parse_name(state.domain);
}

inline void to_json(Json& json, const Xid& xid) {
  json = {{"slot", xid.slot},
          {"code", xid.code},
          {"says_fatal", xid.is_marked_fatal},
          {"boot_clock_ms", xid.log_time.time_since_epoch().count()}};
}

inline void from_json(const Json& json, Xid& xid) {
  xid = {json.at("slot"), json.at("code"), json.at("says_fatal")};
  // Release 0.1.0 saved the wall time as "logged_at_ms".
  xid.log_time = json.contains("boot_clock_ms")
                     ? Time(decode_millis(json.at("boot_clock_ms")))
                     : std::min(get_monotonic_time(),
                                WallClock().get_offset().from_wall(WallTime(decode_millis(json.at("logged_at_ms")))));
}

inline void to_json(Json& json, const NvmlState& state) {
  json = {{"facts", state.facts},
          {"at_ms", state.update_time.time_since_epoch().count()},
          {"took_ms", state.typical_duration.count()}};
}

inline void from_json(const Json& json, NvmlState& state) {
  state = {json.at("facts").get<NvmlFacts>(), Time(decode_millis(json.at("at_ms"))),
           Millis(json.at("took_ms").get<int>())};
}

}  // namespace slicewatch
