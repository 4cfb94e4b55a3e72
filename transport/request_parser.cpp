#include "transport/request_parser.h"

#include <fmt/format.h>

#include "transport/url.h"

namespace slicewatch {

namespace http = boost::beast::http;

RequestParser::RequestParser(HttpRequest& request) : request_(request) {
  header_limit(kMaxHeaderBytes);
  body_limit(kMaxBodyBytes);
  eager(true);
}

std::size_t RequestParser::parse_input(std::string_view bytes) {
  Error error;
  const std::size_t consumed_bytes = put(boost::asio::buffer(bytes), error);
  if (!error || error == http::error::need_more) return consumed_bytes;
  if (error == http::error::body_limit)
    throw HttpError(413, fmt::format("the body is over the limit of {} bytes", kMaxBodyBytes));
  if (error == http::error::header_limit)
    throw HttpError(400, fmt::format("the headers are over the limit of {} bytes", kMaxHeaderBytes));
  if (error == http::error::bad_transfer_encoding) throw HttpError(400, "send Content-Length, not Transfer-Encoding");
  if (error == http::error::bad_target) throw HttpError(400, "the URL is malformed: percent-encode special characters");
  throw HttpError(400, "malformed HTTP: " + error.message());
}

void RequestParser::on_request_impl(http::verb verb, Text method, Text target, int version, Error& error) {
  version_ = version;
  is_head_ = verb == http::verb::head;
  request_.method = is_head_ ? "GET" : std::string_view(method);
  if (!slicewatch::parse_target(target, request_)) error = http::error::bad_target;
  count_header_bytes(method.size() + target.size(), error);
}

void RequestParser::on_field_impl(http::field field, Text name, Text value, Error& error) {
  // Beast's limits do not cover chunk headers and trailers.
  if (field == http::field::transfer_encoding) error = http::error::bad_transfer_encoding;
  if (field == http::field::expect) expects_continue_ = true;
  request_.headers.emplace_back(name, value);
  count_header_bytes(name.size() + value.size(), error);
}

std::size_t RequestParser::on_body_impl(Text body, Error& /*error*/) {
  request_.body.append(body.data(), body.size());
  return body.size();
}

// Beast applies its header limit to each input buffer, not to the total.
void RequestParser::count_header_bytes(std::size_t bytes, Error& error) {
  constexpr std::size_t kPunctuationPerLine = 4;
  header_bytes_ += bytes + kPunctuationPerLine;
  if (header_bytes_ > kMaxHeaderBytes) error = http::error::header_limit;
}

}  // namespace slicewatch
