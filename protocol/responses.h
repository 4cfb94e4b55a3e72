#pragma once

// Codecs for the registry's responses about slices and hosts.

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "model/slice_state_counts.h"
#include "model/verdict.h"
#include "protocol/json_writer.h"
#include "util/page.h"

namespace slicewatch {

inline constexpr std::string_view kHostKeyHeader = "Slicewatch-Host-Key";
inline constexpr const char* kIdempotencyKeyHeader = "Idempotency-Key";
inline constexpr const char* kIntervalHeader = "Slicewatch-Interval-Ms";

// Returns {key: [items], "next": cursor}. `encode_item` returns serialised JSON, so no document is built for the page.
template <typename Item, typename Encode>
std::string encode_page(std::string_view key, const Page<Item>& page, const Encode& encode_item) {
  return encode_object([&](JsonWriter& json) {
    json.add_key(key).add_array([&] {
      for (const Item& item : page.items) json.add_raw(encode_item(item));
    });
    json.add_field("next", page.next_cursor);
  });
}

// If `brief`, omits the hosts and all reasons but the first.
std::string encode_verdict(const Verdict& verdict, bool brief, WallOffset clock);
std::string encode_slices(const Page<std::shared_ptr<const Verdict>>& page, bool brief, WallOffset clock);
std::string encode_host(const HostView& host, WallOffset clock);
std::string encode_hosts(const Page<HostView>& page, WallOffset clock);
// Returns the JSON fields of `counts`, in output order.
std::array<std::pair<const char*, int>, 7> get_count_fields(const SliceStateCounts& counts);
// `caller_slice_count` is the number of usable slices that are not ready because the caller has reserved them.
std::string encode_counts(const SliceStateCounts& counts, std::optional<int> caller_slice_count = std::nullopt);
Json cordon_to_json(const Cordon& cordon, WallOffset clock);

// The registry's response to an agent's report.
struct ReportResponse {
  Millis interval{};
  bool forgotten = false;  // an admin ran `forget` on this host, so the agent resets its maximum chip count
  bool metrics_enabled = true;
  int chips_per_host = 0;  // the host's maximum recorded chip count, if the report inferred fewer
};
std::string encode_report_response(const ReportResponse& response);
ReportResponse decode_report_response(std::string_view text);

}  // namespace slicewatch
