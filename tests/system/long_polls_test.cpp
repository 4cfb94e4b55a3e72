#include "registry/api/long_polls.h"

#include <atomic>
#include <list>

#include "registry/server/replica.h"
#include "tests/support/checks.h"
#include "tests/support/raw_socket.h"
#include "tests/support/services.h"
#include "tests/support/test_server.h"

namespace slicewatch {
namespace {

// Each request becomes a long poll that is never ready and that uses half of its client's byte limit.
class LongPollLimitTest : public testing::Test {
 protected:
  ~LongPollLimitTest() override {
    server.stop();
    long_polls.reset();
  }

  // Returns "pending" if the server accepts the long poll, and the response otherwise.
  std::string start_long_poll(int client_id) {
    const int previous_count = pending_count;
    RawSocket& connection = connections.emplace_back(server.get_url());
    connection.send(fmt::format("GET /{} HTTP/1.1\r\n\r\n", client_id));
    wait_until([&] { return pending_count > previous_count || connection.has_input(); }, true);
    return pending_count > previous_count ? "pending" : connection.read_until("}");
  }

  void handle_request(const HttpRequest& request, const ResponseWriter& writer) {
    if (!long_polls)
      long_polls.emplace(server.get_loop(), [](const ResponseWriter&, const Task& respond) { respond(); });
    writer.set_client_id(std::stoul(request.path.at(0)));
    long_polls->add_poll(
        "", 1h, {writer, [] { return false; }, [this] { --pending_count; }, LongPolls::kMaxBytesPerClient / 2});
    ++pending_count;
  }

  std::atomic<int> pending_count = 0;
  std::optional<LongPolls> long_polls;  // accessed only on the server's thread while that thread runs
  std::list<RawSocket> connections;
  TestServer server{std::bind_front(&LongPollLimitTest::handle_request, this)};
};

TEST_F(LongPollLimitTest, AppliesByteLimitPerClient) {
  ASSERT_EQ(start_long_poll(1), "pending");
  ASSERT_EQ(start_long_poll(1), "pending");
  EXPECT_THAT(start_long_poll(1), AllOf(StartsWith("HTTP/1.1 429"), HasSubstr("32 MiB")));
  EXPECT_EQ(start_long_poll(2), "pending");
}

TEST_F(LongPollLimitTest, ReleasesBytesOnDisconnect) {
  ASSERT_EQ(start_long_poll(1), "pending");
  ASSERT_EQ(start_long_poll(1), "pending");
  connections.pop_front();
  ASSERT_WITHIN_TIMEOUT(pending_count.load(), 1);
  EXPECT_EQ(start_long_poll(1), "pending");
}

// Unread input keeps the socket readable, so the disconnect produces no new socket event.
TEST_F(LongPollLimitTest, ReleasesBytesOnDisconnectAfterPipelinedRequest) {
  ASSERT_EQ(start_long_poll(1), "pending");
  connections.front().send("GET /1 HTTP/1.1\r\n\r\n");
  // This round trip also lets the server detect the pipelined request before the disconnect.
  ASSERT_EQ(start_long_poll(1), "pending");
  connections.pop_front();
  ASSERT_WITHIN_TIMEOUT(pending_count.load(), 1);
  EXPECT_EQ(start_long_poll(1), "pending");
}

// The registry runs in this process so that one request can exceed the header size limit and use up a token's bytes.
TEST(LongPollRoutes, ChargeSelectorBytesToTheToken) {
  const TemporaryDirectory state_directory;
  EventLoop loop;
  HttpServer server(loop, {"127.0.0.1", 0});
  StateDir state(state_directory.get_path());
  Replica replica(loop, server, state, {.state_dir = state_directory.get_path(), .max_connections = 256});
  std::atomic<bool> is_limit_reached = false;
  HttpService service = replica.make_http_service();
  service.handle_request = [&, handle_request = service.handle_request](HttpRequest request,
                                                                        const ResponseWriter& writer) {
    // A slice's long poll is charged three times the size of the name, so about 300 bytes remain.
    if (request.path.at(1) == "slices") request.path.at(2).resize((LongPolls::kMaxBytesPerClient / 3) - 100, 'x');
    handle_request(request, writer);
    is_limit_reached = true;
  };
  server.serve(service);
  const std::jthread loop_thread([&] { loop.run(); });

  const auto make_authorization = [&](const char* role) {
    return "Bearer " + read_trimmed_file(state / "tokens" / role);
  };
  const auto poll_counts = [&](const char* role, const std::string& selector) {
    const Fields query{{"wait_for", "ready"}, {"wait_seconds", "1"}, {"selector", selector}};
    return http_get(server.get_url() + make_target({"v1", "counts"}, query),
                    {{"Authorization", make_authorization(role)}});
  };
  RawSocket connection(server.get_url());
  connection.send(fmt::format("GET /v1/slices/x?wait_for=ready&wait_seconds=60 HTTP/1.1\r\nAuthorization: {}\r\n\r\n",
                              make_authorization("reader")));
  EXPECT_TRUE(wait_until([&] { return is_limit_reached.load(); }, true));
  const std::string selector = "a in (0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15)";
  EXPECT_THAT(poll_counts("reader", selector).body, AllOf(HasSubstr("429"), HasSubstr("32 MiB")));
  EXPECT_EQ(poll_counts("reader", "").status, 200);
  EXPECT_EQ(poll_counts("user", selector).status, 200);

  loop.stop();
}

}  // namespace
}  // namespace slicewatch
