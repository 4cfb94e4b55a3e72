// An LD_PRELOAD library that multiplies the rate of the monotonic clocks by FAST_CLOCK_FACTOR and divides timeouts by
// the same factor, so that tests reach the default timeouts sooner. The wall clock is unchanged.

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <ctime>

namespace {

constexpr std::int64_t kNanosecondsPerSecond = 1'000'000'000;

int get_factor() {
  // A sanitizer reads the clock before the C library has set up the environment.
  const char* factor = std::getenv("FAST_CLOCK_FACTOR");
  return factor == nullptr ? 1 : static_cast<int>(std::strtol(factor, nullptr, 10));
}

// Rounds up, so that no wait ends early and no timer is disarmed by a duration of 0.
timespec scale_time(const timespec& time, int multiplier, int divisor) {
  const std::int64_t scaled =
      ((((time.tv_sec * kNanosecondsPerSecond) + time.tv_nsec) * multiplier) + divisor - 1) / divisor;
  return {.tv_sec = scaled / kNanosecondsPerSecond, .tv_nsec = scaled % kNanosecondsPerSecond};
}

timespec to_real_time(const timespec& time) { return scale_time(time, 1, get_factor()); }

int to_real_timeout(int milliseconds) {
  return milliseconds <= 0 ? milliseconds : ((milliseconds - 1) / get_factor()) + 1;
}

template <typename Function>
Function* find_original(Function* /*replacement*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* now) noexcept {
  const long result = syscall(SYS_clock_gettime, clock, now);
  if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW || clock == CLOCK_BOOTTIME)
    *now = scale_time(*now, get_factor(), 1);
  return static_cast<int>(result);
}

extern "C" int nanosleep(const timespec* duration, timespec* remaining) {
  const timespec real_duration = to_real_time(*duration);
  const int result = find_original(nanosleep, "nanosleep")(&real_duration, remaining);
  if (result != 0 && remaining != nullptr) *remaining = scale_time(*remaining, get_factor(), 1);
  return result;
}

extern "C" int poll(pollfd* descriptors, nfds_t count, int timeout) {
  return find_original(poll, "poll")(descriptors, count, to_real_timeout(timeout));
}

extern "C" int epoll_wait(int descriptor, epoll_event* events, int count, int timeout) {
  return find_original(epoll_wait, "epoll_wait")(descriptor, events, count, to_real_timeout(timeout));
}

extern "C" int timerfd_settime(int descriptor, int flags, const itimerspec* timer, itimerspec* previous) noexcept {
  const itimerspec real_timer{.it_interval = to_real_time(timer->it_interval),
                              .it_value = to_real_time(timer->it_value)};
  return find_original(timerfd_settime, "timerfd_settime")(descriptor, flags, &real_timer, previous);
}

extern "C" int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                                      const timespec* deadline) {
  const timespec real_deadline = clock == CLOCK_MONOTONIC ? to_real_time(*deadline) : *deadline;
  return find_original(pthread_cond_clockwait, "pthread_cond_clockwait")(condition, mutex, clock, &real_deadline);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
