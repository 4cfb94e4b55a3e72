#include "os/service_manager.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>

#include "os/state_dir.h"
#include "util/text.h"

namespace slicewatch {
namespace {

// Implements the sd_notify(3) protocol. Loading libsystemd instead would add 0.9 MiB to the agent's memory use.
void send_notification(std::string_view message) {
  const std::string path = get_environment_variable("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() > sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.front() == '@') address.sun_path[0] = '\0';
  const FileDescriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!sender) return;
  // Only READY=1 may block, so that a busy systemd does not delay heartbeats.
  sendto(sender.get(), message.data(), message.size(), message == "READY=1" ? 0 : MSG_DONTWAIT,
         reinterpret_cast<const sockaddr*>(&address),
         static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
}

}  // namespace

void notify_ready() { send_notification("READY=1"); }
void notify_status(std::string_view status) {
  send_notification("STATUS=" + escape_unprintable(redact_secrets(status)));
}
void notify_stopping() { send_notification("STOPPING=1"); }
void notify_watchdog() { send_notification("WATCHDOG=1"); }

std::optional<Millis> get_watchdog_period() {
  const std::string microseconds = get_environment_variable("WATCHDOG_USEC");
  if (!is_number(microseconds) || microseconds.size() > 15) return std::nullopt;
  return std::max(Millis(1), Millis(std::stoll(microseconds) / 4000));
}

}  // namespace slicewatch
