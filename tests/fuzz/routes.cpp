#include "tests/fuzz/routes.h"

#include <boost/asio/io_context.hpp>

#include "registry/server/replica.h"
#include "tests/support/raw_socket.h"

namespace slicewatch {
namespace {

struct FuzzedRegistry {
  FuzzedRegistry() { server.serve(replica.make_http_service()); }

  Path state_directory = get_environment_variable("FUZZ_STATE_DIR");
  EventLoop loop;
  HttpServer server{loop, {"127.0.0.1", 0}};
  StateDir state{state_directory};
  Replica replica{loop,
                  server,
                  state,
                  {.state_dir = state_directory, .max_connections = 256, .fleet_config = {.max_history_events = 100}}};
};

}  // namespace

void fuzz_routes(std::string_view text) {
  // Leaked, because at exit its threads could access objects that are already destroyed.
  static auto& registry = *new FuzzedRegistry();
  const std::string_view request_line = text.substr(0, text.find('\n'));
  const std::string_view body = text.substr(std::min(request_line.size() + 1, text.size()));
  const char* role = request_line.contains("revision") ? "agent" : "admin";
  RawSocket socket(registry.server.get_url());
  socket.send(
      fmt::format("{} HTTP/1.1\r\nAuthorization: Bearer {}\r\nSlicewatch-Host-Key: k\r\nContent-Length: {}\r\n\r\n{}",
                  request_line, read_trimmed_file(registry.state_directory / "tokens" / role), body.size(), body));
  // A long poll is abandoned after 50 iterations.
  for (int iteration = 0; iteration < 50 && !socket.has_input(); ++iteration)
    registry.loop.get_context().run_one_for(Millis(1));
  if (!socket.has_input()) return;
  if (const std::string response = socket.read_until("\r\n\r\n"); response.starts_with("HTTP/1.1 500"))
    throw std::logic_error(response);
}

}  // namespace slicewatch
