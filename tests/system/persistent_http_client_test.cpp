#include "transport/persistent_http_client.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <atomic>

#include "os/files.h"
#include "tests/support/checks.h"

namespace slicewatch {
namespace {

// Binds `tcp_socket` to a free loopback port, and returns the URL.
std::string bind_to_loopback(const FileDescriptor& tcp_socket) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic_address = reinterpret_cast<sockaddr*>(&address);
  if (bind(tcp_socket.get(), generic_address, size) != 0) throw_errno("bind to", "loopback");
  getsockname(tcp_socket.get(), generic_address, &size);
  return fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
}

// Sends the next of `responses` for each request, to imitate proxies and faulty servers. In a response, "|" pauses for
// 5 ms, and a final "$" closes the connection.
class ScriptedServer {
 public:
  explicit ScriptedServer(std::vector<std::string> responses) : url_(bind_to_loopback(listener_)) {
    if (listen(listener_.get(), 4) != 0) throw_errno("listen on", url_);
    thread_ = std::jthread([this, script = std::move(responses)] {
      for (const std::string& response : script) serve_request(response);
    });
  }
  ScriptedServer(const ScriptedServer&) = delete;
  ScriptedServer& operator=(const ScriptedServer&) = delete;
  ~ScriptedServer() { shutdown(listener_.get(), SHUT_RDWR); }

  const std::string& get_url() const { return url_; }
  int get_response_count() const { return response_count_; }
  // Waits for the last response, and returns the requests, each prefixed with its connection number.
  std::vector<std::string> wait_for_requests() {
    thread_.join();
    return requests_;
  }

 private:
  void serve_request(std::string_view response) {
    std::array<char, 4096> request{};
    ssize_t bytes_read = 0;
    while (!client_ || (bytes_read = recv(client_.get(), request.data(), request.size(), 0)) <= 0) {
      client_ = FileDescriptor(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!client_) return;
      ++connection_count_;
    }
    requests_.push_back(fmt::format("{} {}", connection_count_, std::string_view(request.data(), bytes_read)));
    const bool closes_connection = response.ends_with('$');
    response.remove_suffix(closes_connection ? 1 : 0);
    for (std::size_t end = 0; end != std::string_view::npos; response.remove_prefix(end + 1)) {
      end = response.find('|');
      send(client_.get(), response.data(), std::min(end, response.size()), MSG_NOSIGNAL);
      std::this_thread::sleep_for(5ms);
    }
    if (closes_connection) client_ = FileDescriptor();
    ++response_count_;
  }

  FileDescriptor listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  FileDescriptor client_;
  std::string url_;
  int connection_count_ = 0;
  std::atomic<int> response_count_ = 0;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

constexpr const char* kEmptyResponse = "HTTP/1.1 204 No Content\r\n\r\n";

std::string send_and_summarize(PersistentHttpClient& client, const std::string& url, Millis timeout = 5s) {
  const ClientResponse response = client.send({"POST", url + "/a?b", {{"C", "d"}}, "{}", timeout, 4000});
  return response.status == 0
             ? response.error
             : fmt::format("{}{}{}", response.status, find_field_value(response.headers, "x"), response.body);
}

TEST(PersistentHttpClient, ParsesAllBodyFramingsAndReusesConnection) {
  const std::string long_body(3000, 'b');
  ScriptedServer server({"HTTP/1.1 2|04 No Content\r\nX: y\r|\n\r\n",
                         "HTTP/1.1 200 OK\r\nContent-Length: 3000\r\n\r\n" + long_body,
                         "HTTP/1.1 502 Bad\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n|1\r|\nc\r\n0\r\n\r\n",
                         "HTTP/1.0 200 OK\r\n\r\nto |the end$", std::string(kEmptyResponse) + '$',
                         std::string(kEmptyResponse) + "HTTP/1.1 500 Unsolicited\r\n\r\n", kEmptyResponse});
  PersistentHttpClient client;
  for (const std::string& expected :
       std::vector<std::string>{"204y", "200" + long_body, "502abc", "200to the end", "204", "204", "204"})
    EXPECT_EQ(send_and_summarize(client, server.get_url()), expected);
  const auto requests = server.wait_for_requests();
  EXPECT_EQ(requests.front(),
            fmt::format("1 POST /a?b HTTP/1.1\r\nHost: {}\r\nC: d\r\nContent-Type: application/json\r\n"
                        "Content-Length: 2\r\n\r\n{{}}",
                        server.get_url().substr(7)));
  std::string connection_numbers;
  for (const std::string& request : requests) connection_numbers += request.front();
  EXPECT_EQ(connection_numbers, "1111234");
}

TEST(PersistentHttpClient, SkipsInterimResponsesAndRetriesAfterClose) {
  ScriptedServer server({std::string("HTTP/1.1 100 Continue\r\n\r\n|HTTP/1.1 103 Early Hints\r\n\r\n") + kEmptyResponse,
                         "$", std::string(kEmptyResponse) + "||||HTTP/1.1 408 Idle\r\n\r\n$", kEmptyResponse});
  PersistentHttpClient client;
  EXPECT_EQ(send_and_summarize(client, server.get_url()), "204");
  EXPECT_EQ(send_and_summarize(client, server.get_url()), "204");
  ASSERT_WITHIN_TIMEOUT(server.get_response_count(), 3);
  EXPECT_EQ(send_and_summarize(client, server.get_url()), "204");
  EXPECT_THAT(server.wait_for_requests(),
              ElementsAre(StartsWith("1"), StartsWith("1"), StartsWith("2"), StartsWith("3")));
}

TEST(PersistentHttpClient, ReportsFailuresAndDiscardsLateResponses) {
  const ScriptedServer server({"$", "SSH-2.0-OpenSSH\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut$",
                               "HTTP/1.1 200 OK\r\nContent-Length: 4001\r\n\r\n",
                               std::string(80, '|') + "HTTP/1.1 500 Late\r\n\r\n", kEmptyResponse});
  PersistentHttpClient client;
  for (const char* expected : {"nothing", "Weird", "Weird", "too large"})
    EXPECT_THAT(send_and_summarize(client, server.get_url()), HasSubstr(expected));
  EXPECT_EQ(send_and_summarize(client, server.get_url(), 100ms), "request timed out");
  EXPECT_EQ(send_and_summarize(client, server.get_url()), "204");
  const FileDescriptor non_listening_socket(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  EXPECT_EQ(send_and_summarize(client, bind_to_loopback(non_listening_socket)), "Connection refused");
}

}  // namespace
}  // namespace slicewatch
