// reserve, reservations, renew, swap and release.

#include <ranges>

#include "cli/commands/acquire.h"
#include "cli/launch/launch_plan.h"
#include "util/time.h"

namespace slicewatch {
namespace {

constexpr std::size_t kMaxWorkerRows = 64;

struct ReservationsOptions {
  std::optional<std::string> id;
  bool print_workers_file = false;
};

struct SwapOptions {
  std::string id;
  std::vector<std::string> slice_names;
};

// Returns the first fault, or else the slice names, or else the reason for which the reservation is queued.
std::string format_reservation_summary(const ReservationInfo& reservation) {
  std::vector<std::string> names;
  std::vector<std::string> faults;
  for (const auto& slice : reservation.slices) {
    names.push_back(slice.name);
    if (!slice.fault.empty()) faults.push_back(slice.name + ": " + slice.fault);
  }
  if (!faults.empty()) return format_truncated_list(faults, 1);
  return names.empty() ? reservation.waiting_for : format_truncated_list(names);
}

void print_worker_table(const ReservationInfo& reservation) {
  Table table({"RANK", "SLICE", "WORKER", "HOST", "ADDRESS", "CHIPS"});
  for (const auto& worker : reservation.workers | std::views::take(kMaxWorkerRows)) {
    table.add_row({std::to_string(worker.rank), reservation.slices[worker.slice_index].name,
                   std::to_string(worker.worker_id), worker.hostname, worker.address,
                   fmt::to_string(fmt::join(worker.chips, ","))});
  }
  fmt::print("\n");
  table.print_rows();
  if (reservation.workers.size() > kMaxWorkerRows)
    fmt::print("{} not shown; --json lists them\n",
               format_count(reservation.workers.size() - kMaxWorkerRows, "worker"));
}

void print_reservation_details(const ReservationInfo& reservation) {
  const std::string_view state = to_string(reservation.state);
  fmt::print("{} is {}: {}\n\n", apply_style(reservation.id), apply_style(state, get_state_style(state)),
             apply_style(format_reservation_summary(reservation)));
  Table table;
  table.add_row({"Requested", reservation.spec ? reservation.spec->requirements.to_string() : ""});
  table.add_row({"Owner", reservation.owner});
  if (reservation.fence) table.add_row({"Fence", std::to_string(*reservation.fence)});
  table.add_row({"Expires", format_rfc3339(reservation.expiry_time) + ", unless it is renewed"});
  for (const auto& slice : reservation.slices) {
    if (!slice.notice.empty()) table.add_row({"Draining", slice.name + ": " + slice.notice});
  }
  table.print_rows();
  if (!reservation.workers.empty()) print_worker_table(reservation);
}

// Returns kExitSuccess only if the reservation is held.
int print_reservation(const CommonOptions& common, const ApiResult<ReservationInfo>& result) {
  const ReservationInfo reservation = result.decode();
  common.use_json ? print_json(*result.json) : print_reservation_details(reservation);
  return reservation.state == ReservationState::kHeld ? kExitSuccess : kExitFailure;
}

void print_reservation_list(const CommonOptions& common, ApiClient& client) {
  JsonList json_list;
  std::multimap<std::pair<ReservationState, WallTime>, std::vector<Cell>> sorted_rows;
  client.list_reservations(common.make_visitor(json_list, [&](const ReservationInfo& reservation) {
    const auto& spec = reservation.spec;
    sorted_rows.insert(
        {{reservation.state, reservation.creation_time},
         {reservation.id, make_state_cell(to_string(reservation.state)), reservation.owner,
          spec ? spec->requirements.to_string() : "", spec ? to_string(spec->priority) : "",
          format_age(client.get_age(reservation.creation_time)), format_age(-client.get_age(reservation.expiry_time)),
          format_reservation_summary(reservation)}});
  }));
  Table table({"RESERVATION", "STATE", "OWNER", "REQUESTED", "PRIORITY", "AGE", "EXPIRES IN", "SLICES"});
  for (auto& row : sorted_rows | std::views::values) table.add_row(std::move(row));
  common.use_json ? json_list.print_items("reservations") : table.print_rows("There are no reservations.");
}

int run_reserve(const CommonOptions& common, const AcquireOptions& options) {
  const SignalQueue signals;
  const std::string id = options.name ? parse_id(*options.name) : make_reservation_id({});
  const ReservationSpec spec = make_reservation_spec(options, std::chrono::hours(1));
  ReservationSession session(common.resolve_credentials(), id, spec);
  const auto result = acquire_reservation(session, options, signals);
  return result ? print_reservation(common, *result) : result.error();
}

int run_reservations(const CommonOptions& common, const ReservationsOptions& options) {
  ApiClient client = common.make_client();
  if (!options.id) {
    print_reservation_list(common, client);
    return kExitSuccess;
  }
  if (!options.print_workers_file) return print_reservation(common, client.get_reservation(*options.id));
  const ReservationInfo reservation = client.get_reservation(*options.id).decode();
  if (reservation.state != ReservationState::kHeld) {
    print_notice(fmt::format("{} is {}: {}", reservation.id, to_string(reservation.state),
                             format_reservation_summary(reservation)));
    return kExitFailure;
  }
  fmt::print("{}", make_launch_plan(reservation).workers_file);
  return kExitSuccess;
}

void run_renew(const CommonOptions& common, const std::string& id) {
  print_reservation(common, common.make_client().renew_reservation(id));
}

int run_swap(const CommonOptions& common, const SwapOptions& options) {
  return print_reservation(common, common.make_client().swap_slices(options.id, options.slice_names));
}

void run_release(const CommonOptions& common, const std::vector<std::string>& ids) {
  ApiClient client = common.make_client();
  Json released_ids = Json::array();
  for (const std::string& id : ids) {
    // Releasing an unknown id succeeds, so the output must show that a mistyped id released nothing.
    const bool existed = client.has_reservation(id);
    client.release_reservation(id);
    if (existed) released_ids.push_back(id);
    if (!common.use_json) fmt::print(fmt::runtime(existed ? "Released {}.\n" : "There is no reservation {}.\n"), id);
  }
  if (common.use_json) print_json({{"released", released_ids}});
}

}  // namespace

void add_reservation_commands(CommandLine& line) {
  auto [reserve, options] =
      line.add_command({"reserve", "Reserve ready slices, all or none; exits 1 unless they are held",
                        "reserve job-1 --type v5p-32 --slices 2 --ttl 4h"},
                       run_reserve);
  add_string_option(reserve, "ID", options.name, "",
                    "Reservation id; retrying with the same id is safe (default: generated)");
  add_acquire_options(reserve, options, "Expire after this time unless renewed (default 1h)");
  reserve.add_flag("--queue", options.queue, "If too few slices are ready, queue without waiting");

  auto [list, list_options] = line.add_command(
      {"reservations", "List reservations, or show one reservation", "reservations job-1 --workers"}, run_reservations);
  add_string_option(list, "ID", list_options.id, "", "Show only this reservation; exits 1 unless it is held");
  list.add_flag("--workers", list_options.print_workers_file, "Print one line per worker: address and environment")
      ->needs("ID");

  auto [renew, id] =
      line.add_command({"renew", "Restart a reservation's TTL so that it does not expire", "renew job-1"}, run_renew);
  add_required_argument(renew, "ID", id, "Reservation id");

  auto [swap, swap_options] =
      line.add_command({"swap", "Replace a reservation's broken slices with ready slices", "swap job-1"}, run_swap);
  add_required_argument(swap, "ID", swap_options.id, "Reservation id");
  add_repeated_option(swap, "--slice", swap_options.slice_names, "NAME",
                      "Also replace this slice, for example if it is draining");

  auto [release, ids] =
      line.add_command({"release", "Delete reservations and free their slices", "release job-1"}, run_release);
  add_required_argument(release, "ID", ids, "Reservation ids");
}

}  // namespace slicewatch
