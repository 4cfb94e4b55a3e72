#pragma once

#include "model/timeline.h"
#include "protocol/json.h"

namespace slicewatch {

std::string encode_event(const Event& event);
std::string encode_timeline(const Verdict& slice, const Timeline& timeline, WallOffset clock);

}  // namespace slicewatch
