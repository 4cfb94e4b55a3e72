#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace slicewatch {

inline constexpr std::size_t kMaxHeaderBytes = std::size_t{16} * 1024;
inline constexpr std::size_t kMaxBodyBytes = std::size_t{1024} * 1024;

// Headers or query parameters, in order.
using Fields = std::vector<std::pair<std::string, std::string>>;

// Returns the value of the first field called `name`, ignoring case, or an empty string.
std::string_view find_field_value(const Fields& fields, std::string_view name);
std::string_view get_status_title(int status);

struct HttpRequest {
  std::string method;             // HEAD is passed as GET, and the server omits the response body
  std::vector<std::string> path;  // decoded segments
  Fields query;                   // decoded
  Fields headers;
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string body;  // a problem object if `status` >= 400
  Fields headers;
  std::string_view content_type = "application/json";
};

// Both format a status line and headers, including the final empty line.
void append_response_head(std::string& output, const HttpResponse& response, bool is_closing);
std::string format_stream_head(std::string_view content_type);

// Thrown by a handler to send an error response.
class HttpError : public std::runtime_error {
 public:
  HttpError(int code, const std::string& detail, Fields extra_headers = {})
      : std::runtime_error(detail), status(code), headers(std::move(extra_headers)) {}
  // `type` must have static storage duration.
  HttpError(int code, std::string_view type, const std::string& detail)
      : std::runtime_error(detail), status(code), problem_type(type) {}

  int status;
  Fields headers;
  std::string_view problem_type;
  std::vector<std::string> candidates;  // the ids that match an ambiguous name
};

}  // namespace slicewatch
