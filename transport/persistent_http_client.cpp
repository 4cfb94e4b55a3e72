#include "transport/persistent_http_client.h"

#include <fmt/format.h>
#include <poll.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "transport/curl_handle.h"

namespace slicewatch {
namespace {

using Deadline = std::chrono::steady_clock::time_point;

Millis get_remaining_time(Deadline deadline) {
  return std::chrono::ceil<Millis>(deadline - std::chrono::steady_clock::now());
}

std::string format_request(const ClientRequest& request, const UrlParts& url) {
  std::string text;
  text.reserve(512 + request.body.size());
  text.append(request.method).append(" ").append(url.target).append(" HTTP/1.1\r\nHost: ").append(url.authority);
  for (const auto& [name, value] : request.headers) text.append("\r\n").append(name).append(": ").append(value);
  if (!request.body.empty()) text.append("\r\nContent-Type: application/json");
  text.append("\r\nContent-Length: ").append(fmt::format_int(request.body.size()).c_str());
  text.append("\r\n\r\n").append(request.body);
  return text;
}

// One request and its response on an open connection.
class Exchange {
 public:
  Exchange(CURL* handle, int socket, Deadline deadline, std::size_t max_body_bytes)
      : handle_(handle), socket_(socket), deadline_(deadline), max_body_bytes_(max_body_bytes) {}

  CURLcode run(std::string_view request) {
    CURLcode code = write_request(request);
    // Skips 1xx responses, which a proxy can send unsolicited.
    while (code == CURLE_OK && response_.status < 200) code = read_response();
    return code;
  }

  bool has_response_bytes() const { return has_response_bytes_; }
  bool is_connection_reusable() const { return keep_alive_ && unparsed_.empty(); }
  ClientResponse take_response() { return std::move(response_); }

 private:
  using Parser = boost::beast::http::response_parser<boost::beast::http::string_body>;

  bool wait_for_event(short event) const {
    const Millis remaining = get_remaining_time(deadline_);
    pollfd descriptor{.fd = socket_, .events = event};
    return remaining > Millis(0) && poll(&descriptor, 1, static_cast<int>(remaining.count())) != 0;
  }

  CURLcode write_request(std::string_view unsent) const {
    while (!unsent.empty()) {
      std::size_t bytes_sent = 0;
      const CURLcode code = curl_easy_send(handle_, unsent.data(), unsent.size(), &bytes_sent);
      if (code != CURLE_OK && code != CURLE_AGAIN) return code;
      if (code == CURLE_AGAIN && !wait_for_event(POLLOUT)) return CURLE_OPERATION_TIMEDOUT;
      unsent.remove_prefix(bytes_sent);
    }
    return CURLE_OK;
  }

  CURLcode read_response() {
    Parser parser;
    parser.body_limit(max_body_bytes_);
    parser.header_limit(kMaxHeaderBytes);
    parser.eager(true);
    std::array<char, 1024> buffer{};
    CURLcode code = has_response_bytes_ ? CURLE_OK : CURLE_AGAIN;
    if (!unparsed_.empty()) code = parse_input(parser, false);
    while (!parser.is_done() && (code == CURLE_OK || code == CURLE_AGAIN)) {
      // Polls only after CURLE_AGAIN: otherwise the TLS layer may have buffered bytes that poll cannot see.
      if (code == CURLE_AGAIN ? !wait_for_event(POLLIN) : std::chrono::steady_clock::now() > deadline_)
        return CURLE_OPERATION_TIMEDOUT;
      std::size_t bytes_read = 0;
      code = curl_easy_recv(handle_, buffer.data(), buffer.size(), &bytes_read);
      if (code != CURLE_OK) continue;
      unparsed_.append(buffer.data(), bytes_read);
      has_response_bytes_ = has_response_bytes_ || bytes_read > 0;
      code = parse_input(parser, bytes_read == 0);
    }
    if (code != CURLE_OK) return code;
    keep_alive_ = parser.keep_alive();
    response_ = {.status = static_cast<int>(parser.get().result_int()), .body = std::move(parser.get().body())};
    for (const auto& field : parser.get()) response_.headers.emplace_back(field.name_string(), field.value());
    return CURLE_OK;
  }

  CURLcode parse_input(Parser& parser, bool is_eof) {
    namespace http = boost::beast::http;
    if (is_eof && !parser.got_some()) return CURLE_GOT_NOTHING;
    boost::beast::error_code error;
    if (is_eof) parser.put_eof(error);
    if (!is_eof) unparsed_.erase(0, parser.put(boost::asio::buffer(unparsed_), error));
    if (error == http::error::body_limit || unparsed_.size() > kMaxHeaderBytes) return CURLE_WRITE_ERROR;
    return !error || error == http::error::need_more ? CURLE_OK : CURLE_WEIRD_SERVER_REPLY;
  }

  CURL* handle_;
  int socket_;
  Deadline deadline_;
  std::size_t max_body_bytes_;
  std::string unparsed_;
  ClientResponse response_;
  bool has_response_bytes_ = false;
  bool keep_alive_ = false;
};

}  // namespace

PersistentHttpClient::PersistentHttpClient() : curl_(std::make_unique<CurlHandle>()) {}
PersistentHttpClient::PersistentHttpClient(PersistentHttpClient&& other) noexcept = default;
PersistentHttpClient& PersistentHttpClient::operator=(PersistentHttpClient&& other) noexcept = default;
PersistentHttpClient::~PersistentHttpClient() = default;

// Keeps a handle that never connected, to preserve its DNS cache.
void PersistentHttpClient::close_connection() {
  if (!std::exchange(origin_, {}).empty()) curl_ = std::make_unique<CurlHandle>();
}

ClientResponse PersistentHttpClient::send(const ClientRequest& request) {
  const Deadline deadline = std::chrono::steady_clock::now() + request.timeout;
  const UrlParts url(request.url);
  // Any input on an idle connection means that the server is closing it.
  if (pollfd idle_socket{.fd = socket_, .events = POLLIN}; origin_ != url.origin || poll(&idle_socket, 1, 0) != 0)
    close_connection();
  while (true) {
    const bool is_new_connection = origin_.empty();
    if (is_new_connection) {
      curl_->configure_request(request);
      curl_easy_setopt(curl_->get(), CURLOPT_TIMEOUT_MS, std::max<long>(1, get_remaining_time(deadline).count()));
      curl_easy_setopt(curl_->get(), CURLOPT_CONNECT_ONLY, 1L);
      curl_easy_setopt(curl_->get(), CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
      if (const CURLcode code = curl_easy_perform(curl_->get()); code != CURLE_OK)
        return curl_->make_error_response(code);
      curl_easy_getinfo(curl_->get(), CURLINFO_ACTIVESOCKET, &socket_);
      origin_ = url.origin;
    }
    Exchange exchange(curl_->get(), socket_, deadline, request.max_response_bytes);
    const CURLcode code = exchange.run(format_request(request, url));
    if (code != CURLE_OK || !exchange.is_connection_reusable()) close_connection();
    if (code == CURLE_OK) return exchange.take_response();
    // Retries only if the server closed a reused connection while the request was being sent.
    if (is_new_connection || exchange.has_response_bytes() || code == CURLE_OPERATION_TIMEDOUT)
      return curl_->make_error_response(code);
  }
}

}  // namespace slicewatch
