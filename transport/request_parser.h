#pragma once

#include <boost/beast/http/basic_parser.hpp>

#include "transport/http.h"

namespace slicewatch {

// Parses one request directly into an HttpRequest, enforcing kMaxHeaderBytes and kMaxBodyBytes.
// Private to the server, because Beast's headers are slow to compile.
class RequestParser final : public boost::beast::http::basic_parser<true> {
 public:
  explicit RequestParser(HttpRequest& request);

  // Returns the number of bytes consumed; the caller must pass the remainder again. Throws HttpError.
  std::size_t parse_input(std::string_view bytes);

  bool is_head_request() const { return is_head_; }
  bool is_keep_alive() const { return version_ >= 11 && keep_alive(); }
  // Returns true once if the client is waiting for "100 Continue" before it sends the body.
  bool take_expect_continue() { return is_header_done() && std::exchange(expects_continue_, false); }

 protected:
  using Text = boost::beast::string_view;
  using Error = boost::beast::error_code;

  void on_request_impl(boost::beast::http::verb verb, Text method, Text target, int version, Error& error) override;
  void on_field_impl(boost::beast::http::field field, Text name, Text value, Error& error) override;
  std::size_t on_body_impl(Text body, Error& error) override;
  void on_response_impl(int /*code*/, Text /*reason*/, int /*version*/, Error& /*error*/) override {}
  void on_header_impl(Error& /*error*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/, Error& /*error*/) override {}
  void on_chunk_header_impl(std::uint64_t /*size*/, Text /*extensions*/, Error& /*error*/) override {}
  std::size_t on_chunk_body_impl(std::uint64_t /*unread*/, Text /*body*/, Error& /*error*/) override { return 0; }
  void on_finish_impl(Error& /*error*/) override {}

 private:
  void count_header_bytes(std::size_t bytes, Error& error);

  HttpRequest& request_;
  std::size_t header_bytes_ = 0;
  int version_ = 0;
  bool is_head_ = false;
  bool expects_continue_ = false;
};

}  // namespace slicewatch
