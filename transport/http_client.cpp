#include "transport/http_client.h"

#include <fmt/format.h>

#include "transport/curl_handle.h"
#include "util/text.h"

namespace slicewatch {
namespace {

struct Transfer {
  ClientResponse response;
  std::size_t remaining_bytes = 0;
  const ClientRequest& request;
  CURL* handle;

  // CURLOPT_MAXFILESIZE does not apply to bodies of unknown length.
  bool consume_budget(std::size_t bytes) {
    if (bytes > remaining_bytes) return false;
    remaining_bytes -= bytes;
    return true;
  }
};

std::size_t receive_body(const char* data, std::size_t /*item_size*/, std::size_t bytes, Transfer* transfer) {
  if (transfer->request.on_stream) {
    long status = 0;
    curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
    if (status == 200) return transfer->request.on_stream({data, bytes}) ? bytes : 0;
  }
  if (!transfer->consume_budget(bytes)) return 0;
  transfer->response.body.append(data, bytes);
  return bytes;
}

std::size_t receive_header(const char* data, std::size_t /*item_size*/, std::size_t bytes, Transfer* transfer) {
  if (!transfer->consume_budget(bytes)) return 0;
  const std::string_view line(data, bytes);
  if (const auto colon = line.find(':'); colon != std::string_view::npos)
    transfer->response.headers.emplace_back(line.substr(0, colon), trim(line.substr(colon + 1)));
  return bytes;
}

// Replaces curl_easy_perform, which wakes once per second during a long poll.
CURLcode perform_transfer(CURLM* multi, CURL* handle) {
  if (curl_multi_add_handle(multi, handle) != CURLM_OK) return CURLE_FAILED_INIT;
  int running_count = 0;
  while (curl_multi_perform(multi, &running_count) == CURLM_OK && running_count > 0)
    curl_multi_poll(multi, nullptr, 0, 60'000, nullptr);
  const CURLMsg* message = curl_multi_info_read(multi, &running_count);
  const CURLcode result = message == nullptr ? CURLE_FAILED_INIT : message->data.result;
  curl_multi_remove_handle(multi, handle);
  return result;
}

}  // namespace

struct HttpClient::Session {
  CurlList resolve_entries{nullptr, curl_slist_free_all};
  CurlHandle handle;
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi{curl_multi_init(), curl_multi_cleanup};
};

std::optional<WallTime> ClientResponse::get_date() const {
  const std::time_t seconds = curl_getdate(std::string(find_field_value(headers, "Date")).c_str(), nullptr);
  return seconds < 0 ? std::nullopt : std::optional(WallTime(std::chrono::seconds(seconds)));
}

HttpClient::HttpClient(const std::string& resolve_entry) : session_(std::make_unique<Session>()) {
  CURL* handle = session_->handle.get();
  curl_multi_setopt(session_->multi.get(), CURLMOPT_MAXCONNECTS, 5L);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive_body);
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, receive_header);
  if (!resolve_entry.empty()) {
    append_line(session_->resolve_entries, resolve_entry);
    curl_easy_setopt(handle, CURLOPT_RESOLVE, session_->resolve_entries.get());
  }
}

HttpClient::HttpClient(HttpClient&& other) noexcept = default;
HttpClient& HttpClient::operator=(HttpClient&& other) noexcept = default;
HttpClient::~HttpClient() = default;

void HttpClient::set_certificates(const std::string& ca_file, const std::string& certificate_file,
                                  const std::string& key_file) {
  CURL* handle = session_->handle.get();
  session_->handle.enable_detailed_errors();
  if (!ca_file.empty()) {
    curl_easy_setopt(handle, CURLOPT_CAINFO, ca_file.c_str());
    curl_easy_setopt(handle, CURLOPT_CAPATH, nullptr);
  }
  if (certificate_file.empty()) return;
  curl_easy_setopt(handle, CURLOPT_SSLCERT, certificate_file.c_str());
  curl_easy_setopt(handle, CURLOPT_SSLKEY, key_file.c_str());
  // Prevents OpenSSL from prompting for a passphrase on the terminal.
  curl_easy_setopt(handle, CURLOPT_KEYPASSWD, "");
}

ClientResponse HttpClient::send(const ClientRequest& request) {
  CURL* handle = session_->handle.get();
  CurlList headers(nullptr, curl_slist_free_all);
  for (const auto& [name, value] : request.headers) append_line(headers, fmt::format("{}: {}", name, value));
  // A header without a value suppresses curl's default for that header.
  append_line(headers, request.on_stream ? "Accept: text/event-stream" : "Accept:");
  if (request.method == "PUT" || request.method == "POST") {
    append_line(headers, request.body.empty() ? "Content-Type:" : "Content-Type: application/json");
    append_line(headers, "Expect:");
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE, static_cast<long>(request.body.size()));
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
  } else {
    curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
  }
  Transfer transfer{.remaining_bytes = request.max_response_bytes, .request = request, .handle = handle};
  curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (session_->handle.configure_request(request))
    append_line(headers, fmt::format("Host: {}", UrlParts(request.url).authority));
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, request.on_stream ? 1L : 0L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.timeout.count() / 1000));
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, &transfer);

  const CURLcode code = perform_transfer(session_->multi.get(), handle);
  if (code != CURLE_OK) return session_->handle.make_error_response(code);
  long status = 0;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
  transfer.response.status = static_cast<int>(status);
  return std::move(transfer.response);
}

}  // namespace slicewatch
