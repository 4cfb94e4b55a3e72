#include "cli/commands/command_line.h"
#include "cli/output/event_view.h"

namespace slicewatch {
namespace {

struct EventsOptions {
  EventQuery query;
  bool follow = false;
};

void run_events(const CommonOptions& common, const EventsOptions& options) {
  // The timeout is three keep-alive intervals of the event stream.
  ApiClient client(common.resolve_credentials(), std::chrono::seconds(15));
  if (options.follow) {
    const auto print_and_flush = [&](const ApiResult<EventInfo>& event) {
      common.use_json ? fmt::print("{}\n", dump_json(*event.json, -1, JsonEncoding::kAscii))
                      : print_event(event.decode());
      if (std::fflush(stdout) != 0) throw_errno("write", "the output");
    };
    client.follow_events(options.query, print_and_flush, [](const RegistryError* error) {
      print_notice(error ? fmt::format("{}; retrying", error->what()) : "reconnected; no events were missed");
    });
  }
  JsonList json_list;
  bool has_events = false;
  client.list_events(options.query, common.make_visitor(json_list, [&](const EventInfo& event) {
    print_event(event);
    has_events = true;
  }));
  if (common.use_json) json_list.print_items("events");
  if (!common.use_json && !has_events) fmt::print("No events match.\n");
}

}  // namespace

void add_events_command(CommandLine& line) {
  auto [command, options] =
      line.add_command({"events", "List or follow state changes of hosts, slices and reservations",
                        "events --type slice_broken --follow"},
                       run_events);
  EventQuery& query = options.query;
  add_repeated_option(command, "--type", query.types, "TYPE",
                      "Event type, such as slice_broken, or a category: host, slice, reservation, cordon or registry");
  add_string_option(command, "--slice", query.slice, "NAME", "Only events of this slice and its hosts");
  add_string_option(command, "--host", query.host, "NAME", "Only events of this host");
  add_string_option(command, "--reservation", query.reservation, "ID", "Only events of this reservation");
  add_int_option(command, "--last", query.newest_count, 0, std::numeric_limits<int>::max(),
                 "Number of most recent events to show (default 50)");
  add_string_option(command, "--after", query.cursor, "SEQUENCE",
                    "Show all events after this sequence number; 0 shows all retained events")
      ->excludes("--last");
  command.add_flag("--follow,-f", options.follow, "Keep printing new events; with --json, one object per line");
}

}  // namespace slicewatch
