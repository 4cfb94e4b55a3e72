#include "transport/curl_handle.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <system_error>

#include "transport/certificates.h"

namespace slicewatch {
namespace {

// Without TCP_USER_TIMEOUT, the kernel retransmits a request long after the caller has timed out or died, and a late
// heartbeat would mark a dead host as alive.
int limit_retransmission(const unsigned* milliseconds, curl_socket_t socket, curlsocktype /*purpose*/) {
  setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, milliseconds, sizeof *milliseconds);
  return CURL_SOCKOPT_OK;
}

CURL* create_curl_handle() {
  // curl_global_init is not thread-safe before curl 7.84, so curl_easy_init must not call it implicitly.
  static const CURLcode kInitResult = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* handle = kInitResult == CURLE_OK ? curl_easy_init() : nullptr;
  if (handle == nullptr) throw std::runtime_error("cannot initialise libcurl");
  return handle;
}

}  // namespace

void append_line(CurlList& list, const std::string& line) {
  list.reset(curl_slist_append(list.release(), line.c_str()));
}

UrlParts::UrlParts(std::string_view url) {
  const std::size_t start = url.find("//") + 2;
  origin = url.substr(0, url.find('/', start));
  authority = origin.substr(start);
  target = url.substr(origin.size());
}

CurlHandle::CurlHandle() : handle_(create_curl_handle(), curl_easy_cleanup) {
  curl_easy_setopt(get(), CURLOPT_PROXY, "");
  curl_easy_setopt(get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(get(), CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(get(), CURLOPT_SSLVERSION, static_cast<long>(CURL_SSLVERSION_TLSv1_2));
  curl_easy_setopt(get(), CURLOPT_SOCKOPTFUNCTION, limit_retransmission);
  curl_easy_setopt(get(), CURLOPT_SOCKOPTDATA, &timeout_ms_);
}

bool CurlHandle::configure_request(const ClientRequest& request) {
  const bool is_pinned = !request.pin.empty() && request.url.starts_with("https://");
  // curl checks the pin even with verification off. With a pin, checking names and dates adds no security.
  curl_easy_setopt(get(), CURLOPT_PINNEDPUBLICKEY, is_pinned ? std::string(request.pin).c_str() : nullptr);
  curl_easy_setopt(get(), CURLOPT_SSL_VERIFYPEER, is_pinned ? 0L : 1L);
  curl_easy_setopt(get(), CURLOPT_SSL_VERIFYHOST, is_pinned ? 0L : 2L);
  std::string url = request.url;
  connect_to_.reset();
  if (is_pinned) {
    // Some curl versions would still load the system CA bundle, which uses several megabytes.
    curl_easy_setopt(get(), CURLOPT_CAINFO, nullptr);
    const UrlParts parts(request.url);
    append_line(connect_to_, fmt::format("::{}", parts.authority));
    url = fmt::format("https://{}{}", kPinnedName, parts.target);
  }
  curl_easy_setopt(get(), CURLOPT_CONNECT_TO, connect_to_.get());
  curl_easy_setopt(get(), CURLOPT_URL, url.c_str());
  timeout_ms_ = static_cast<unsigned>(std::max(Millis(1), request.timeout).count());
  curl_easy_setopt(get(), CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(timeout_ms_));
  curl_easy_setopt(get(), CURLOPT_TIMEOUT_MS, request.on_stream ? 0L : static_cast<long>(timeout_ms_));
  return is_pinned;
}

ClientResponse CurlHandle::make_error_response(CURLcode code) const {
  return {.error = describe_error(code), .timed_out = code == CURLE_OPERATION_TIMEDOUT};
}

std::string CurlHandle::describe_error(CURLcode code) const {
  if (code == CURLE_OPERATION_TIMEDOUT) return "request timed out";
  if (code != CURLE_COULDNT_CONNECT && error_buffer_.front() != '\0') return error_buffer_.data();
  if (code == CURLE_WRITE_ERROR) return "the response is too large";
  if (code == CURLE_SSL_PINNEDPUBKEYNOTMATCH)
    return "the server's key does not match the pin, so nothing was sent: wrong registry, or its key was replaced";
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
    return "the server's certificate is not trusted for this address: use a join string or set the pin";
  if (code == CURLE_SSL_CONNECT_ERROR) return "the TLS handshake failed";
  long os_error = 0;
  curl_easy_getinfo(get(), CURLINFO_OS_ERRNO, &os_error);
  if (code == CURLE_COULDNT_CONNECT && os_error != 0)
    return std::generic_category().message(static_cast<int>(os_error));
  return curl_easy_strerror(code);
}

}  // namespace slicewatch
