#include "protocol/json_writer.h"

#include "protocol/json_builder.h"
#include "tests/support/checks.h"

namespace slicewatch {
namespace {

TEST(JsonWriter, EscapesEveryByteLikeNlohmannJson) {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string text{'a', static_cast<char>(byte)};
    JsonWriter json;
    json.add_object([&] {
      json.add_key(text).add_array(
          [&] { json.add_value(text).add_value(-1).add_value(true).add_value(std::optional<int>()).add_array([] {}); });
    });
    ASSERT_EQ(json.take_text(), dump_json({{text, {text, -1, true, nullptr, Json::array()}}})) << byte;
  }
}

}  // namespace
}  // namespace slicewatch
