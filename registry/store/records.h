#pragma once

// The stored format. A key is a prefix from WriteBatch and an id, values are JSON, and times are Unix milliseconds.

#include "registry/state/write_batch.h"
#include "registry/store/store.h"

namespace slicewatch {

std::vector<Store::Write> encode_changes(const WriteBatch& changes, WallOffset clock);
// Returns all stored records. A slice's record has only the shape and the start times of the state and reasons. Times
// after `now`, which occur if the wall clock has been set back, are clamped to `now`. Throws StoreError.
WriteBatch load_records(Store& store, WallOffset clock, Time now);
// Returns a visitor that decodes records into `output` as `load_records` does. The visitor throws InputError.
Store::Visitor make_record_reader(WriteBatch& output, WallOffset clock = {}, Time now = Time::max());

}  // namespace slicewatch
