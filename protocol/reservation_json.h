#pragma once

#include "model/reservation.h"
#include "protocol/json.h"

namespace slicewatch {

Json spec_to_json(const ReservationSpec& spec);
// Throws InputError, including for an unknown field: ignoring a misspelt field would reserve the wrong slices.
ReservationSpec reservation_spec_from_json(const JsonField& field);
Millis ttl_from_json(const JsonField& field);
Json ttl_to_json(Millis ttl);

// If `brief`, omits the workers and environments.
std::string encode_reservation(const ReservationView& view, bool brief, WallOffset clock);

}  // namespace slicewatch
