#pragma once

#include <thread>

#include "protocol/problem.h"
#include "protocol/responses.h"
#include "transport/http_server.h"

namespace slicewatch {

// An HttpServer on a loopback port, running on a separate thread.
class TestServer {
 public:
  explicit TestServer(std::function<void(const HttpRequest&, const ResponseWriter&)> handler) {
    server_.serve({std::move(handler), encode_problem});
    thread_ = std::jthread([this] { loop_.run(); });
  }
  TestServer(const TestServer&) = delete;
  TestServer& operator=(const TestServer&) = delete;
  ~TestServer() { stop(); }

  void stop() {
    loop_.stop();
    if (thread_.joinable()) thread_.join();
  }

  std::string get_url() const { return server_.get_url(); }
  EventLoop& get_loop() { return loop_; }

 private:
  EventLoop loop_;
  HttpServer server_{loop_, {"127.0.0.1", 0}};
  std::jthread thread_;
};

}  // namespace slicewatch
