#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace slicewatch {

// Values of a problem's `type`. Clients match these, never `detail`.
inline constexpr std::string_view kNotEnoughSlicesProblem = "urn:slicewatch:not-enough-slices";
inline constexpr std::string_view kUnknownRouteProblem = "urn:slicewatch:unknown-route";
inline constexpr std::string_view kReportRequiredProblem = "urn:slicewatch:report-required";

// The members of an RFC 9457 problem object that clients read.
struct ProblemDetails {
  std::string type;
  std::string detail;
};

// An empty `type` is encoded as "about:blank". `ids` lists the candidates for an ambiguous name.
std::string encode_problem(int status, std::string_view title, std::string_view detail, std::string_view type = {},
                           const std::vector<std::string>& ids = {});
// Both members are empty if `body` is not a problem object, as in a proxy's error page.
ProblemDetails decode_problem(std::string_view body);

}  // namespace slicewatch
