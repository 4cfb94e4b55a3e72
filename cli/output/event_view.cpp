#include "cli/output/event_view.h"

#include "cli/output/terminal.h"

namespace slicewatch {

void print_event(const EventInfo& event) {
  std::string subject = event.reservation_id + event.hostname;
  if (subject.empty()) subject = event.slice_name;
  const TextStyle style = get_state_style(std::string_view(event.type).substr(event.type.find('_') + 1));
  fmt::print("{:>6}  {}  {}  {}{}{}\n", event.sequence, apply_style(event.time),
             apply_style(fmt::format("{:<20}", event.type), style), apply_style(subject), subject.empty() ? "" : ": ",
             apply_style(event.message));
}

}  // namespace slicewatch
