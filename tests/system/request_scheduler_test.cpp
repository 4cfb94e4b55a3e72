#include "registry/api/request_scheduler.h"

#include "tests/support/checks.h"
#include "tests/support/test_server.h"
#include "transport/http_client.h"

namespace slicewatch {
namespace {

// Calls `enqueue_tasks(scheduler, writer, execution_order)` for one request, and returns the response body. Repeats
// this if the status is 429, which means that the machine stalled for longer than a queue timeout.
std::string run_scheduled_tasks(
    const std::function<void(RequestScheduler&, const ResponseWriter&, std::string&)>& enqueue_tasks) {
  const auto send_request = [&] {
    std::optional<RequestScheduler> scheduler;
    std::string execution_order;
    TestServer server([&](const HttpRequest& /*request*/, const ResponseWriter& writer) {
      enqueue_tasks(scheduler.emplace(server.get_loop()), writer, execution_order);
    });
    ClientResponse response = HttpClient().send({.url = server.get_url(), .timeout = 20s});
    server.stop();
    scheduler.reset();
    return response;
  };
  return wait_until(send_request, testing::Field(&ClientResponse::status, Not(429))).body;
}

TEST(RequestScheduler, ServesClientsRoundRobin) {
  const auto enqueue_tasks = [](RequestScheduler& scheduler, const ResponseWriter& writer,
                                std::string& execution_order) {
    for (const char client_id : std::string_view("aaaab")) {
      writer.set_client_id(client_id);
      scheduler.enqueue_task(RequestClass::kInteractive, writer, [&execution_order, client_id, writer] {
        execution_order += client_id;
        if (execution_order.size() == 5) writer.send({.body = execution_order});
      });
    }
  };
  EXPECT_EQ(run_scheduled_tasks(enqueue_tasks), "abaaa");
}

// If the classes got equal task counts, slow interactive tasks and fast reports would alternate until the end.
TEST(RequestScheduler, SharesTimeEquallyBetweenRequestClasses) {
  const auto enqueue_tasks = [](RequestScheduler& scheduler, const ResponseWriter& writer,
                                std::string& execution_order) {
    for (int step = 0; step < 20; ++step) {
      scheduler.enqueue_task(RequestClass::kInteractive, writer, [&] {
        execution_order += 'i';
        std::this_thread::sleep_for(3ms);
      });
      scheduler.enqueue_task(RequestClass::kReport, writer, [&] { execution_order += 'r'; });
    }
    scheduler.enqueue_task(RequestClass::kInteractive, writer,
                           [&execution_order, writer] { writer.send({.body = execution_order}); });
  };
  const std::string response_body = run_scheduled_tasks(enqueue_tasks);
  ASSERT_EQ(response_body.size(), 40U) << response_body;
  EXPECT_LT(response_body.rfind('r'), 30U) << response_body;
}

}  // namespace
}  // namespace slicewatch
