#pragma once

#include <optional>
#include <string>
#include <vector>

namespace slicewatch {

template <typename Item>
struct Page {
  std::vector<Item> items;
  std::optional<std::string> next_cursor;  // the `after` parameter for the next page; nullopt on the last page
};

}  // namespace slicewatch
