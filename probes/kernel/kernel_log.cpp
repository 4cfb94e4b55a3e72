#include "probes/kernel/kernel_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>

#include "os/clock.h"
#include "probes/pci/device_facts.h"

namespace slicewatch {
namespace {

constexpr int kFallenOffBusXid = 79;
constexpr std::size_t kMaxXidCount = 4096;

// Returns 0 if `text` does not start with a digit.
template <typename Integer>
Integer parse_leading_number(std::string_view text) {
  Integer number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// A record is "priority,sequence,microseconds,flags;message".
void process_log_record(std::string_view record, bool is_backlog, KernelLogFacts& facts) {
  const auto end_of_header = record.find(';');
  auto xid = parse_xid(record.substr(end_of_header + 1));
  if (!xid) return;
  const auto header = split(record.substr(0, end_of_header), ',');
  if (header.size() < 3 || parse_leading_number<std::int64_t>(header[1]) <= facts.last_sequence) return;
  facts.last_sequence = parse_leading_number<std::int64_t>(header[1]);

  // The log's clock drifts over months, so its timestamp is used only for records that existed before the first read.
  const std::chrono::microseconds log_timestamp(parse_leading_number<std::int64_t>(header[2]));
  const auto age = std::chrono::floor<Millis>(std::chrono::steady_clock::now().time_since_epoch() - log_timestamp);
  xid->log_time = get_monotonic_time() - (is_backlog ? std::max(age, Millis(0)) : Millis(0));
  const std::string key = fmt::format("{} {:03} {}", xid->slot, xid->code, xid->is_marked_fatal);
  if (facts.xids.size() < kMaxXidCount || facts.xids.contains(key)) facts.xids[key] = std::move(*xid);
}

}  // namespace

std::optional<Xid> parse_xid(std::string_view message) {
  // The prefix must be at the start: elsewhere it could be part of a file name or process name that a user chose.
  if (!message.starts_with("NVRM: ")) return std::nullopt;
  constexpr std::string_view kXidPrefix = "NVRM: Xid (";
  const auto end_of_address = message.find("): ");
  if (message.starts_with(kXidPrefix) && end_of_address != std::string_view::npos) {
    // Under MIG, the instance follows the address.
    const auto slot = parse_pci_slot(
        message.substr(kXidPrefix.size(), message.find_first_of(" )", kXidPrefix.size()) - kXidPrefix.size()));
    const int code = parse_leading_number<int>(message.substr(end_of_address + 3));
    if (!slot || code <= 0) return std::nullopt;
    return Xid{*slot, code, code >= 144 && code <= 150 && message.contains(" Fatal ")};
  }
  if (!message.contains("fallen off the bus")) return std::nullopt;
  for (const auto word : split(message, ' ')) {
    if (const auto slot = word.contains('.') ? parse_pci_slot(word) : std::nullopt) return Xid{*slot, kFallenOffBusXid};
  }
  return std::nullopt;
}

void KernelLogProbe::read(const Input& /*input*/, const Publish& publish) {
  const bool is_backlog = !log_;
  if (!log_) log_ = FileDescriptor(open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  state_.error = log_ ? "" : "cannot read /dev/kmsg, so Xid errors are not detected: " + get_errno_message();
  std::array<char, 8192> buffer{};
  while (log_) {
    const ssize_t length = ::read(log_.get(), buffer.data(), buffer.size());
    // After EPIPE (records were overwritten), the next read returns the oldest remaining record.
    if (length < 0 && (errno == EPIPE || errno == EINTR)) continue;
    if (length <= 0) break;
    for (const auto line : split({buffer.data(), static_cast<std::size_t>(length)}, '\n'))
      process_log_record(line, is_backlog, state_);
  }
  publish(state_);
}

}  // namespace slicewatch
