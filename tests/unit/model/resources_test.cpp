#include "model/resources.h"

#include "tests/support/checks.h"

namespace slicewatch {
namespace {

TEST(Resources, ParsesUnitsAndRejectsInvalidAmounts) {
  for (const char* memory : {"1.5GiB", "1.5 gi", "1536Mi"})
    EXPECT_EQ(Resources::parse(fmt::format("gpus=1, cpus=0.5, memory={}", memory)).to_string(),
              "cpus=0.5,memory=1.5GiB,gpus=1");
  EXPECT_EQ(Resources::parse("memory=2GB")[Resource::kMemory], 2'000'000'000);
  for (const auto& [text, expected_error] : std::map<std::string, std::string>{{"memory=16", "needs a unit"},
                                                                               {"gpus=0.5", "steps of 1"},
                                                                               {"gpus=-1", "from 0"},
                                                                               {"cpus=nan", "from 0"},
                                                                               {"gpu=1", "not one of"},
                                                                               {"gpus=1,gpus=2", "twice"},
                                                                               {"gpus", "not an amount"}})
    EXPECT_THAT(capture_error_message([&] { Resources::parse(text); }), HasSubstr(expected_error));
}

}  // namespace
}  // namespace slicewatch
