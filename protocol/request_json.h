#pragma once

#include "model/demand.h"
#include "protocol/json.h"

namespace slicewatch {

// Omits resources whose amount is 0.
Json resources_to_json(const Resources& resources);
Json spec_to_json(const RequestSpec& spec);
Json host_shape_to_json(const HostShape& shape);

// These functions throw InputError. The first two also reject unknown fields.
Resources resources_from_json(const JsonField& field);
RequestSpec request_spec_from_json(const JsonField& field);
HostShape host_shape_from_json(const JsonField& field);

// If `brief`, omits the bundles, selectors and allocations.
std::string encode_request(const RequestView& view, bool brief, WallOffset clock);
std::string encode_demand(const Demand& demand);

}  // namespace slicewatch
