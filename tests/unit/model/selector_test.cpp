#include "model/selector.h"

#include "tests/support/checks.h"

namespace slicewatch {
namespace {

TEST(Selector, MatchesOnlyIfAllTermsMatch) {
  const Labels labels{{"env", "prod"}, {"team", "vision"}, {"blank", ""}};
  for (const char* text : {"", "env=prod", "env == prod, team!=nlp", "env in (dev, prod),team", "gpu!=a",
                           "gpu notin (a)", "!gpu", "blank="}) {
    EXPECT_TRUE(Selector::parse(text).matches(labels)) << text;
  }
  for (const char* text : {"env=Prod", "env=prod,team=nlp", "env notin (prod)", "gpu in (a)", "gpu", "!env", "gpu="}) {
    EXPECT_FALSE(Selector::parse(text).matches(labels)) << text;
  }
}

TEST(Selector, RejectsMalformedInput) {
  for (const char* text :
       {"a in (", "a in ()", "a in b", "=b", "a=b,", "a=b c", "a b", "a=(b)", "!a=b", "a>1", "a in (b))"}) {
    EXPECT_THAT(capture_error_message([&] { Selector::parse(text); }), HasSubstr("is not a")) << text;
  }
}

}  // namespace
}  // namespace slicewatch
