#pragma once

#include <rapidcheck.h>

#include <initializer_list>

namespace slicewatch {

// Returns a uniform random integer in [0, count). Must be called inside rc::check, which can replay and shrink it.
inline int pick_index(int count) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, count)); }

template <typename Item>
Item pick_item(std::initializer_list<Item> items) {
  return std::data(items)[pick_index(static_cast<int>(items.size()))];
}

}  // namespace slicewatch
