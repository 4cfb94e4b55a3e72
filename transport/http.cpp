#include "transport/http.h"

#include <fmt/format.h>

#include <array>
#include <boost/beast/core/string.hpp>
#include <boost/beast/http/status.hpp>
#include <ctime>

namespace slicewatch {
namespace {

// Clients compute ages from the Date header, independently of their local clocks.
std::string_view get_date_header() {
  thread_local std::time_t formatted_at = 0;
  thread_local std::array<char, 48> line{};
  if (const std::time_t now = std::time(nullptr); std::exchange(formatted_at, now) != now) {
    std::tm fields{};
    static_cast<void>(
        std::strftime(line.data(), line.size(), "Date: %a, %d %b %Y %T GMT\r\n", gmtime_r(&now, &fields)));
  }
  return line.data();
}

}  // namespace

std::string_view find_field_value(const Fields& fields, std::string_view name) {
  for (const auto& [key, value] : fields) {
    if (boost::beast::iequals(key, name)) return value;
  }
  return {};
}

std::string_view get_status_title(int status) {
  return boost::beast::http::obsolete_reason(boost::beast::http::int_to_status(status));
}

void append_response_head(std::string& output, const HttpResponse& response, bool is_closing) {
  output.append("HTTP/1.1 ").append(fmt::format_int(response.status).c_str()).append(" ");
  output.append(get_status_title(response.status)).append("\r\n").append(get_date_header());
  if (response.status != 204) {
    output.append("Content-Type: ").append(response.status < 400 ? response.content_type : "application/problem+json");
    output.append("\r\nCache-Control: no-store\r\nContent-Length: ");
    output.append(fmt::format_int(response.body.size()).c_str()).append("\r\n");
  }
  for (const auto& [name, value] : response.headers) output.append(name).append(": ").append(value).append("\r\n");
  output.append(is_closing ? "Connection: close\r\n\r\n" : "\r\n");
}

std::string format_stream_head(std::string_view content_type) {
  // X-Accel-Buffering disables response buffering in nginx.
  return fmt::format(
      "HTTP/1.1 200 OK\r\n{}Content-Type: {}\r\n"
      "Cache-Control: no-store\r\nConnection: close\r\nX-Accel-Buffering: no\r\n\r\n",
      get_date_header(), content_type);
}

}  // namespace slicewatch
