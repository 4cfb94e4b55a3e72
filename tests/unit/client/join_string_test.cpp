#include "client/join_string.h"

#include "tests/support/checks.h"
#include "transport/certificates.h"

namespace slicewatch {
namespace {

const JoinCredentials kJoinCredentials{
    {{"https://192.0.2.1:7420", "https://[2001:db8::1]:7420"}, "swt_secret", parse_pin(std::string(43, 'A'))},
    Role::kUser};

TEST(JoinString, RoundTripsAndNeedsNoShellQuoting) {
  const std::string text = encode_join_string(kJoinCredentials);
  EXPECT_THAT(text, testing::MatchesRegex("swj1_[A-Za-z0-9_-]+"));
  EXPECT_EQ(parse_join_string(text).credentials, kJoinCredentials.credentials);
  EXPECT_EQ(parse_join_string(text).role, Role::kUser);
}

TEST(JoinString, IgnoresByteOrderMarkQuotesAndWhitespace) {
  const std::string text = encode_join_string(kJoinCredentials);
  for (const std::string& pasted :
       {"\xef\xbb\xbf" + text + "\r\n", " '" + text + "'\n", text.substr(0, 70) + "\n  " + text.substr(70)}) {
    EXPECT_EQ(parse_join_string(pasted).credentials, kJoinCredentials.credentials);
  }
}

TEST(JoinString, DetectsTruncationAndModification) {
  const std::string text = encode_join_string(kJoinCredentials);
  for (std::size_t index = kJoinPrefix.size(); index < text.size(); ++index) {
    std::string changed = text;
    changed[index] = changed[index] == 'a' ? 'b' : 'a';
    EXPECT_THAT(capture_error_message([&] { parse_join_string(changed); }), HasSubstr("modified"));
    EXPECT_THAT(capture_error_message([&] { parse_join_string(text.substr(0, index)); }), HasSubstr("truncated"));
  }
}

TEST(JoinString, RejectsPlainHttpOffLoopbackOrWithPin) {
  const auto get_parse_error = [](const RegistryCredentials& credentials) {
    return capture_error_message([&] { parse_join_string(encode_join_string({credentials})); });
  };
  EXPECT_THAT(get_parse_error({{"http://192.0.2.1"}, "t"}), HasSubstr("unencrypted"));
  EXPECT_THAT(get_parse_error({{"http://127.0.0.1"}, "t", kJoinCredentials.credentials.pin}), HasSubstr("plain HTTP"));
}

}  // namespace
}  // namespace slicewatch
