#pragma once

#include "util/time.h"

namespace slicewatch {

// Returns an exponential backoff delay between half the bound and the bound, which is 100 ms * 2^failure_count, capped
// at `max_delay`. The jitter spreads the retries of clients that failed at the same time.
Millis compute_backoff(int failure_count, Millis max_delay);

// Returns a uniformly distributed delay from 0 to `max_delay`.
Millis get_random_delay(Millis max_delay);

}  // namespace slicewatch
