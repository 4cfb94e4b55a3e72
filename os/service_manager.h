#pragma once

// Notifications to systemd. They have no effect if NOTIFY_SOCKET is unset.

#include <optional>
#include <string_view>

#include "util/time.h"

namespace slicewatch {

void notify_ready();
// Sets the status line of `systemctl status`. Thread-safe.
void notify_status(std::string_view status);
void notify_stopping();

// Returns the period for `notify_watchdog`, a quarter of WATCHDOG_USEC, or nullopt if the watchdog is disabled.
std::optional<Millis> get_watchdog_period();
void notify_watchdog();

}  // namespace slicewatch
