#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "util/page.h"

namespace slicewatch {

struct PageRequest {
  std::string after;
  std::size_t limit = 1000;
  std::size_t max_weight = 50'000;
  std::size_t max_scanned_count = SIZE_MAX;  // entries per call of `read_page`

  PageRequest copy_without_scan_limit() const { return {after, limit, max_weight}; }
};

// If an index yields at most this many candidates, a query sorts them instead of scanning all entries.
inline constexpr std::size_t kMaxSortedCandidates = 2500;

// A page under construction. A scan of a large fleet takes several calls, so that heartbeats can run between them.
template <typename Item>
struct PartialPage : Page<Item> {
  std::size_t weight = 0;
  bool is_unfinished = false;  // if true, the next call resumes after `next_cursor`
};

// Appends to `page` the items that `make_item` returns for `entries`; nullopt skips an entry. The page ends early when
// the sum of `get_weight` reaches the request's maximum. The cursor is an id rather than an offset, so concurrent
// insertions and removals cause no skipped or repeated items.
template <typename Item>
PartialPage<Item> read_page(const auto& entries, const PageRequest& request, const auto& make_item,
                            const auto& get_weight, PartialPage<Item> page = {}) {
  constexpr std::size_t kMinItemCount = 100;
  const std::string after = std::exchange(page.next_cursor, std::nullopt).value_or(request.after);
  std::string_view last_id = after;
  std::size_t scanned_count = 0;
  page.is_unfinished = false;
  for (auto entry = entries.upper_bound(after); entry != entries.end(); last_id = (entry++)->first) {
    page.is_unfinished = scanned_count++ == request.max_scanned_count;
    std::optional<Item> item = page.is_unfinished ? std::nullopt : make_item(entry->second);
    const bool is_full =
        page.items.size() == request.limit || (page.items.size() >= kMinItemCount && page.weight >= request.max_weight);
    if (page.is_unfinished || (item && is_full)) {
      page.next_cursor = last_id;
      break;
    }
    if (!item) continue;
    page.weight += get_weight(*item);
    page.items.push_back(std::move(*item));
  }
  return page;
}

}  // namespace slicewatch
