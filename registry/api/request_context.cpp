#include "registry/api/request_context.h"

namespace slicewatch {

void ApiServices::resume_later(const ResponseWriter& writer, Task continuation) {
  scheduler.enqueue_task(RequestClass::kInteractive, writer, [this, task = std::move(continuation)] {
    if (!leadership.can_serve(get_monotonic_time())) throw make_not_leader_error(kUnconfirmedLeaseMessage);
    updater.advance_state();
    task();
  });
}

void ApiServices::run_incrementally(const ResponseWriter& writer, std::function<bool()> run_step,
                                    bool needs_bulk_slot) {
  if (run_step()) return;
  const auto slot = needs_bulk_slot ? scheduler.acquire_bulk_slot() : nullptr;
  resume_later(writer, [this, writer, run_next_step = std::move(run_step), slot]() mutable {
    run_incrementally(writer, std::move(run_next_step), slot != nullptr);
  });
}

void ApiServices::run_after_commit(const ResponseWriter& writer, Task respond, std::string_view error_prefix,
                                   Task roll_back) const {
  store_writer.wait_for_commit([writer, error_prefix, on_success = std::move(respond),
                                on_failure = std::move(roll_back)](const std::optional<std::string>& error_message) {
    if (error_message) on_failure();
    error_message ? writer.send_error({503, fmt::format("{}: {}", error_prefix, *error_message)})
                  : writer.send_error_on_exception(on_success);
  });
}

}  // namespace slicewatch
