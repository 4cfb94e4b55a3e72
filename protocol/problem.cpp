#include "protocol/problem.h"

#include "protocol/json_builder.h"

namespace slicewatch {

std::string encode_problem(int status, std::string_view title, std::string_view detail, std::string_view type,
                           const std::vector<std::string>& ids) {
  Json problem{{"type", type.empty() ? "about:blank" : type}, {"title", title}, {"status", status}, {"detail", detail}};
  if (!ids.empty()) problem["ids"] = ids;
  return dump_json(problem);
}

ProblemDetails decode_problem(std::string_view body) {
  try {
    const Json document = parse_json(body);
    const JsonField problem(document);
    return {problem.get_string_or_empty("type"), problem.get_string_or_empty("detail")};
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace slicewatch
