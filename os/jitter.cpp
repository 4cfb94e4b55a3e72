#include "os/jitter.h"

#include <algorithm>
#include <random>

namespace slicewatch {

Millis get_random_delay(Millis max_delay) {
  static thread_local std::minstd_rand generator(std::random_device{}());
  return Millis(std::uniform_int_distribution<Millis::rep>(0, max_delay.count())(generator));
}

Millis compute_backoff(int failure_count, Millis max_delay) {
  const Millis bound = std::min(max_delay, Millis(100) * (1 << std::min(failure_count, 16)));
  return bound - get_random_delay(bound / 2);
}

}  // namespace slicewatch
