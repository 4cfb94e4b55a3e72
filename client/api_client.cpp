// Retries, error mapping, paging and stream parsing. api_routes.cpp implements the routes that are not inline.

#include "client/api_client.h"

#include <thread>

#include "os/clock.h"
#include "os/jitter.h"
#include "os/secrets.h"
#include "protocol/json_builder.h"
#include "protocol/problem.h"
#include "transport/url.h"

namespace slicewatch {

std::string ApiClient::send_request(ApiRequest request) {
  request.path.insert(request.path.begin(), "v1");
  const std::string target = make_target(request.path, request.query);
  const Time deadline = get_monotonic_time() + retry_duration_;
  const std::string idempotency_key = request.method == "POST" ? generate_secret().substr(kTokenPrefix.size()) : "";
  while (true) {
    ClientResponse response = client_.send_request(request.method, target, {}, request.body, nullptr, idempotency_key);
    if (!is_retry_requested(response) || get_monotonic_time() >= deadline) {
      server_time_ = response.get_date().value_or(get_wall_time());
      throw_if_failed(response);
      return std::move(response.body);
    }
    std::this_thread::sleep_for(compute_backoff(2, Millis(400)));
  }
}

void ApiClient::throw_if_failed(const ClientResponse& response) const {
  const int status = response.status;
  if (status / 100 == 2) return;
  if (status == 401 && client_.get_credentials().token.empty()) {
    throw RegistryError(
        fmt::format("the registry at {} needs a token: run `slicewatch join`, set SLICEWATCH_TOKEN or use --token-file",
                    client_.get_url()));
  }
  // Without a problem object, the status comes from a proxy or another server and does not describe the resource.
  if (const ProblemDetails problem = decode_problem(response.body); !problem.detail.empty()) {
    if (problem.type == kNotEnoughSlicesProblem || (status == 404 && problem.type != kUnknownRouteProblem))
      throw NotFoundError(problem.detail);
    if (status == 400 || status == 409) throw InputError("{}", problem.detail);
    if (status == 401 || status == 403) throw AccessDeniedError(client_.format_error(response));
  }
  throw RegistryError(client_.format_error(response), status == 0 || status == 429 || status >= 500);
}

SharedJson ApiClient::parse_body(std::string_view body) const {
  return decode_response(client_.get_url(), [&] { return std::make_shared<const Json>(parse_json(body)); });
}

std::vector<SharedJson> ApiClient::get_page_items(const SharedJson& page, std::string_view key) const {
  return decode_response(client_.get_url(), [&] {
    return JsonField(*page).at(key).decode_array(
        [&](const JsonField& item) { return SharedJson(page, &item.get_json()); });
  });
}

void ApiClient::list_items(const std::string& collection, const Fields& query,
                           const std::function<void(SharedJson)>& visit) {
  for (std::string cursor;;) {
    Fields page_query = query;
    if (!cursor.empty()) page_query.emplace_back("after", cursor);
    const SharedJson page = parse_body(send_request({"GET", {collection}, page_query}));
    for (SharedJson& item : get_page_items(page, collection)) visit(std::move(item));
    std::string next_cursor =
        decode_response(client_.get_url(), [&] { return JsonField(*page).get_string_or_empty("next"); });
    if (next_cursor <= cursor) return;
    cursor = std::move(next_cursor);
  }
}

void ApiClient::read_stream(const std::string& target,
                            const std::function<void(std::string_view, std::string_view)>& visit) {
  const auto parse_frame = [&](std::string_view frame) {
    std::map<std::string_view, std::string_view> fields;
    for (const auto line : split(frame, '\n'))
      fields[line.substr(0, line.find(':'))] = trim(line.substr(line.find(':') + 1));
    if (fields["event"] == "gone") throw RegistryError(decode_problem(fields["data"]).detail);
    visit(fields["id"], fields["data"]);
  };
  std::string buffer;
  std::exception_ptr exception;  // must not propagate through libcurl
  const ClientResponse response = client_.send_request("GET", target, {}, {}, [&](std::string_view bytes) {
    try {
      buffer += bytes;
      for (std::size_t end = 0; (end = buffer.find("\n\n")) != std::string::npos; buffer.erase(0, end + 2))
        parse_frame(std::string_view(buffer).substr(0, end));
    } catch (...) {
      exception = std::current_exception();
    }
    return !exception && buffer.size() < kMaxBodyBytes;
  });
  if (exception) std::rethrow_exception(exception);
  throw_if_failed(response);
  throw RegistryError(fmt::format("the registry at {} closed the event stream", client_.get_url()), true);
}

}  // namespace slicewatch
