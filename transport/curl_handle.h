#pragma once

// Connection setup shared by HttpClient and PersistentHttpClient. Private to transport/.

#include <curl/curl.h>

#include <array>
#include <memory>

#include "transport/http_client.h"

namespace slicewatch {

using CurlList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

void append_line(CurlList& list, const std::string& line);

// Splits "https://a:1/b" into the origin "https://a:1", the authority "a:1" and the target "/b".
struct UrlParts {
  explicit UrlParts(std::string_view url);

  std::string_view origin;
  std::string_view authority;
  std::string_view target;
};

// A curl easy handle that uses no proxy, follows no redirect, and verifies the server as the request specifies.
class CurlHandle {
 public:
  CurlHandle();
  CurlHandle(const CurlHandle&) = delete;
  CurlHandle& operator=(const CurlHandle&) = delete;

  CURL* get() const { return handle_.get(); }
  // Sets the URL, TLS and timeout options. Returns true if the URL's host name was replaced by kPinnedName.
  bool configure_request(const ClientRequest& request);
  // Makes errors use curl's detailed messages, which explain certificate problems but vary between attempts.
  void enable_detailed_errors() { curl_easy_setopt(get(), CURLOPT_ERRORBUFFER, error_buffer_.data()); }
  ClientResponse make_error_response(CURLcode code) const;

 private:
  std::string describe_error(CURLcode code) const;

  std::array<char, CURL_ERROR_SIZE> error_buffer_{};
  CurlList connect_to_{nullptr, curl_slist_free_all};
  unsigned timeout_ms_ = 0;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_;
};

}  // namespace slicewatch
