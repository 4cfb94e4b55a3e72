#include <list>

#include "tests/support/checks.h"
#include "tests/support/raw_socket.h"
#include "tests/support/test_server.h"

namespace slicewatch {
namespace {

class HttpServerTest : public testing::Test {
 protected:
  std::string send_raw_request(std::string_view bytes) const {
    return RawSocket(server.get_url()).send(bytes).read_until();
  }

  // Echoes the path and the body. "/deferred" responds after the handler has returned, and "/large" responds with 20
  // MiB.
  TestServer server{[this](const HttpRequest& request, const ResponseWriter& writer) {
    HttpResponse response{.body = fmt::format("<{}{}>", request.path.at(0), request.body)};
    if (request.path[0] == "large") response.body.insert(0, std::size_t{20} << 20U, '.');
    request.path[0] == "deferred" ? server.get_loop().schedule_after(50ms, [=] { writer.send(response); })
                                  : writer.send(response);
  }};
};

TEST_F(HttpServerTest, PipelinedResponsesAreInRequestOrder) {
  const std::string responses = send_raw_request(
      "GET /a HTTP/1.1\r\n\r\nGET /deferred HTTP/1.1\r\n\r\nGET /large HTTP/1.1\r\n\r\n"
      "HEAD /hidden HTTP/1.1\r\n\r\nPUT /b HTTP/1.0\r\nContent-Length: 1\r\n\r\n!");
  EXPECT_LT(responses.find("<a>"), responses.find("<deferred>"));
  EXPECT_LT(responses.find("<deferred>"), responses.find("<large>"));
  EXPECT_EQ(responses.find("<hidden>"), std::string::npos);
  EXPECT_TRUE(responses.ends_with("<b!><closed>"));
}

TEST_F(HttpServerTest, AcceptsFragmentedRequestWithExpectContinue) {
  RawSocket socket(server.get_url());
  for (const char byte : std::string_view("PUT /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")) {
    socket.send({&byte, 1});
    std::this_thread::sleep_for(1ms);
  }
  EXPECT_EQ(socket.read_until("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  EXPECT_THAT(socket.send("12").read_until(">"), testing::EndsWith("<a12>"));
}

TEST_F(HttpServerTest, InvalidRequestGetsErrorResponseWithCause) {
  std::string many_headers;
  while (many_headers.size() < 20'000) many_headers += "A: b\r\n";
  for (const auto& [request, status, cause] : std::vector<std::array<std::string, 3>>{
           {"PUT /a HTTP/1.1\r\nContent-Length: 3000000\r\n\r\n" + std::string(3'000'000, 'x'), "413",
            "limit of 1048576"},
           {"GET /a HTTP/1.1\r\n" + many_headers + "\r\n", "400", "limit of 16384"},
           {"GET /" + std::string(100'000, 'a'), "400", "limit of 16384"},
           {"PUT /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", "400", "Transfer-Encoding"},
           {"PUT /a HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "400", "Content-Length"},
           {"GET /%zz HTTP/1.1\r\n\r\n", "400", "URL is malformed"},
           {"\x16\x03\x01 hello\r\n\r\n", "400", "malformed HTTP"}}) {
    EXPECT_THAT(send_raw_request(request),
                AllOf(StartsWith("HTTP/1.1 " + status), HasSubstr("application/problem+json"), HasSubstr(cause),
                      testing::EndsWith("<closed>")));
  }
}

TEST_F(HttpServerTest, HandlerExceptionFailsOnlyThatRequest) {
  EXPECT_THAT(send_raw_request("GET / HTTP/1.1\r\n\r\nGET /a HTTP/1.0\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 500"), HasSubstr("<a>")));
}

TEST_F(HttpServerTest, StalledClientsDoNotBlockOtherClients) {
  std::list<RawSocket> stalled_sockets;
  for (int i = 0; i < 100; ++i) stalled_sockets.emplace_back(server.get_url()).send("GET /v1/sli");
  RawSocket(server.get_url()).send("GET /deferred HTTP/1.1\r\n\r\n");
  EXPECT_THAT(send_raw_request("GET /a HTTP/1.0\r\n\r\n"), HasSubstr("<a>"));
}

}  // namespace
}  // namespace slicewatch
