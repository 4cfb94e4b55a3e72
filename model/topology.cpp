#include "model/topology.h"

#include <algorithm>
#include <cstdint>
#include <functional>

#include "model/limits.h"
#include "util/error.h"

namespace slicewatch {
namespace {

Topology parse_grid(std::string_view text, char separator, std::string_view expected_format) {
  const std::string lower_text = to_lower(text);
  const auto axis_texts = split(lower_text, separator);
  if (axis_texts.size() < 2 || axis_texts.size() > 3 || !std::ranges::all_of(axis_texts, is_number)) {
    throw InputError("{} is not {}", quote_text(text), expected_format);
  }
  Topology grid;
  std::int64_t size = 1;
  for (const auto axis_text : axis_texts) {
    grid.axes.push_back(
        with_error_context(quote_text(text), [&] { return parse_int(axis_text, 1, kMaxChipsPerSlice); }));
    size *= grid.axes.back();
    if (size > kMaxChipsPerSlice)
      throw InputError("{} is over the limit of {} chips", quote_text(text), kMaxChipsPerSlice);
  }
  return grid;
}

}  // namespace

int Topology::size() const { return std::ranges::fold_left(axes, 1, std::multiplies()); }

std::string Topology::to_string() const { return fmt::to_string(fmt::join(axes, "x")); }

Topology parse_topology(std::string_view text) {
  return parse_grid(text, 'x', "a topology: use two or three axes, like 4x4 or 2x2x4");
}

Topology parse_bounds(std::string_view text) {
  Topology bounds = parse_grid(text, ',', "a list of bounds: use the form 2,2,1");
  bounds.axes.resize(3, 1);
  return bounds;
}

}  // namespace slicewatch
