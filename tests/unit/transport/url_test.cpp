#include "transport/url.h"

#include "tests/support/checks.h"

namespace slicewatch {
namespace {

TEST(Url, ParsesListenAddressAndDetectsLoopback) {
  EXPECT_EQ(parse_listen_address("localhost:1").host, "127.0.0.1");
  EXPECT_EQ(parse_listen_address("[::1]:7420").host, "::1");
  for (const char* text : {"0.0.0.0:7420", "[::]:7420", "192.0.2.1:7420"}) {
    EXPECT_FALSE(parse_listen_address(text).is_loopback()) << text;
  }
  for (const char* text : {":7420", "localhost.example:1"}) {
    EXPECT_THAT(capture_error_message([&] { parse_listen_address(text); }), HasSubstr("no IP address")) << text;
  }
  for (const char* text : {"127.0.0.1", "7420", "127.0.0.1:65536", "127.0.0.1:x"}) {
    EXPECT_THAT(capture_error_message([&] { parse_listen_address(text); }), HasSubstr("with a port")) << text;
  }
}

TEST(Url, ServerUrlRequiresHttpsExceptOnLoopback) {
  EXPECT_THAT(parse_server_urls("127.0.0.1:7420/, HTTPS://registry.example,192.0.2.1:1"),
              ElementsAre("http://127.0.0.1:7420", "https://registry.example", "https://192.0.2.1:1"));
  EXPECT_THAT(capture_error_message([] { parse_server_urls("http://192.0.2.1:7420"); }), HasSubstr("unencrypted"));
  EXPECT_THAT(parse_server_urls("registry.example"), ElementsAre("https://registry.example:7420"));
  EXPECT_THAT(capture_error_message([] { parse_server_urls("file:///etc/passwd"); }), HasSubstr("not a URL"));
  EXPECT_THAT(capture_error_message([] { parse_server_urls("https://me:hunter2@registry.example"); }),
              AllOf(HasSubstr("password"), Not(HasSubstr("hunter2"))));
}

TEST(Url, TargetEncodingPreservesSpecialCharacters) {
  HttpRequest request;
  ASSERT_TRUE(parse_target(make_target({"v1", "a/b ?#%+"}, {{"selector", "a in (b,c)&d=+"}}) + "&x=1+2", request));
  EXPECT_THAT(request.path, ElementsAre("v1", "a/b ?#%+"));
  EXPECT_EQ(request.query, (Fields{{"selector", "a in (b,c)&d=+"}, {"x", "1 2"}}));
}

}  // namespace
}  // namespace slicewatch
