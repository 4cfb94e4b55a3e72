// An LD_PRELOAD library that shifts the wall clock by N days, where N is the target of the symlink named by
// STEPPED_CLOCK. libfaketime would also shift timers on the monotonic clock, which a real clock step does not.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ctime>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* now) noexcept {
  const long result = syscall(SYS_clock_gettime, clock, now);
  const char* link = clock == CLOCK_REALTIME ? std::getenv("STEPPED_CLOCK") : nullptr;
  if (std::array<char, 16> days{};
      link != nullptr && syscall(SYS_readlinkat, AT_FDCWD, link, days.data(), days.size() - 1) > 0)
    now->tv_sec += std::strtol(days.data(), nullptr, 10) * 86'400;
  return static_cast<int>(result);
}

extern "C" time_t time(time_t* seconds) noexcept {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return seconds == nullptr ? now.tv_sec : *seconds = now.tv_sec;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
