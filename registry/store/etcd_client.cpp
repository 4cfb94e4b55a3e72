#include "registry/store/etcd_client.h"

#include <charconv>

#include "protocol/json_builder.h"
#include "protocol/json_writer.h"
#include "registry/store/store.h"
#include "transport/base64.h"

namespace slicewatch {
namespace {

constexpr std::size_t kMaxEtcdResponseBytes = std::size_t{2} << 30U;
// etcd's password hash is deliberately slow.
constexpr Millis kAuthenticationTimeout{2000};

// Returns an empty object if the body is not a JSON object.
Json parse_response_body(const ClientResponse& response) {
  Json document = Json::parse(response.body, nullptr, false);
  return document.is_object() ? std::move(document) : Json::object();
}

std::string_view get_etcd_string(const Json& object, const char* name) {
  const auto field = object.find(name);
  return field != object.end() && field->is_string() ? std::string_view(field->get_ref<const std::string&>()) : "";
}

std::string get_error_message(const ClientResponse& response) {
  if (response.status == 0) return response.error;
  const Json document = parse_response_body(response);
  // Streaming routes nest the message in "error".
  std::string message(get_etcd_string(
      document.contains("error") && document["error"].is_object() ? document["error"] : document, "message"));
  if (message.empty()) message = fmt::format("HTTP {}: {}", response.status, trim(response.body));
  return escape_unprintable(truncate_text(message, 200));
}

bool needs_authentication(const std::string& auth_token, const ClientResponse& response) {
  if (response.status == 0 || response.status == 200) return false;
  // Without a token, any 4xx status may mean that authentication has been enabled.
  return response.status == 401 || (auth_token.empty() && response.status / 100 == 4) ||
         get_error_message(response).contains("revision of auth store is old");
}

std::string append_hint(const std::string& message) {
  for (const auto& [substring, hint] :
       {std::pair{"user name is empty", "set etcd_user and etcd_password_file"},
        {"permission denied", "set etcd_user to a user that may read and write etcd_prefix"},
        {"database space exceeded", "free space in etcd, then run `etcdctl alarm disarm`"},
        {"bad certificate", "etcd requires etcd_certificate and etcd_key from a CA that it trusts"},
        {"Empty reply", "if etcd uses TLS, use an https:// URL"},
        {"private key file", "etcd_key must be the unencrypted key of etcd_certificate"},
        {"getpeername", "etcd may require etcd_certificate and etcd_key"},
        {"SSL certificate problem", "set etcd_ca to the CA of etcd's certificate"}}) {
    if (message.contains(substring)) return fmt::format("{} ({})", message, hint);
  }
  return message;
}

}  // namespace

std::string get_prefix_end(std::string key_prefix) {
  ++key_prefix.back();
  return key_prefix;
}

std::int64_t get_etcd_integer(const Json& object, const char* name) {
  const std::string_view text = get_etcd_string(object, name);
  std::int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

EtcdClient::EtcdClient(std::shared_ptr<SharedState> shared) : shared_(std::move(shared)) {
  const EtcdSettings& settings = get_settings();
  http_client_.set_certificates(settings.ca_file, settings.certificate_file, settings.key_file);
}

std::string EtcdClient::get_cluster_id() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->cluster_id;
}

ClientResponse EtcdClient::send_post(const std::string& url, std::string_view body, const std::string& auth_token,
                                     Millis timeout) {
  return http_client_.send({"POST", url, auth_token.empty() ? Fields() : Fields{{"Authorization", auth_token}}, body,
                            timeout, kMaxEtcdResponseBytes});
}

ClientResponse EtcdClient::send_authenticated(const std::string& member_url, std::string_view route,
                                              std::string_view body, Millis timeout) {
  const EtcdSettings& settings = get_settings();
  const std::string url = fmt::format("{}/v3/{}", member_url, route);
  if (settings.user.empty()) return send_post(url, body, "", timeout);
  std::unique_lock lock(shared_->mutex);
  const auto cached_token = shared_->auth_token;
  lock.unlock();
  if (cached_token) {
    ClientResponse response = send_post(url, body, *cached_token, timeout);
    if (!needs_authentication(*cached_token, response)) return response;
  }
  ClientResponse auth_response = send_post(member_url + "/v3/auth/authenticate",
                                           dump_json({{"name", settings.user}, {"password", settings.password}}), "",
                                           std::max(timeout, kAuthenticationTimeout));
  if (auth_response.status != 200 && !get_error_message(auth_response).contains("authentication is not enabled"))
    return auth_response;
  const std::string token(get_etcd_string(parse_response_body(auth_response), "token"));
  if (!token.empty() && !is_visible_ascii(token)) return {.error = "the authentication token is not printable ASCII"};
  lock.lock();
  shared_->auth_token = token;
  lock.unlock();
  return send_post(url, body, token, timeout);
}

Json EtcdClient::call_route(std::string_view route, std::string_view body, Millis timeout) {
  const auto& urls = get_settings().urls;
  const std::size_t first_index = shared_->preferred_member_index;
  std::vector<std::string> member_errors(urls.size());
  std::string rejection;
  for (std::size_t attempt = 0; attempt < urls.size(); ++attempt) {
    const std::size_t index = (first_index + attempt) % urls.size();
    const ClientResponse response = send_authenticated(urls[index], route, body, timeout);
    Json document = parse_response_body(response);
    if (document.contains("result")) document = Json(std::move(document["result"]));
    if (response.status == 200 && document.contains("header")) {
      if (attempt > 0) shared_->preferred_member_index = index;
      const std::scoped_lock lock(shared_->mutex);
      shared_->cluster_id = get_etcd_string(document["header"], "cluster_id");
      return document;
    }
    const std::string message = append_hint(get_error_message(response));
    // Since etcd 3.6, a learner responds with 400 to requests that other members accept.
    if (response.status / 100 == 4 && response.status != 408 && document.contains("code") &&
        !message.contains("learner"))
      rejection = message;
    member_errors[index] = fmt::format("{}: {}", urls[index], message);
  }
  if (!rejection.empty()) throw StoreError("etcd rejected the request: " + rejection);
  throw StoreError(fmt::format("cannot use etcd: {}", fmt::join(member_errors, "; ")));
}

EtcdClient::Page EtcdClient::read_range(const Range& range, Millis timeout) {
  const Json request{{"key", encode_key(range.start_key)},
                     {"range_end", encode_key(get_prefix_end(range.key_prefix))},
                     {"revision", range.revision},
                     {"limit", range.limit}};
  Json response = call_route("kv/range", dump_json(request), timeout);
  Page page{.revision = get_etcd_integer(response["header"], "revision"), .has_more = response["more"] == true};
  const std::string& prefix = get_settings().prefix;
  for (const Json& entry : response["kvs"]) {
    const auto key = from_base64(get_etcd_string(entry, "key"));
    auto value = from_base64(get_etcd_string(entry, "value"));
    if (!key || !value || !key->starts_with(prefix))
      throw StoreError(fmt::format("etcd returned invalid base64 or a key outside {}", prefix));
    page.entries.push_back({key->substr(prefix.size()), std::move(*value), get_etcd_integer(entry, "mod_revision"),
                            get_etcd_integer(entry, "lease")});
  }
  return page;
}

std::int64_t EtcdClient::run_transaction(const std::vector<std::string>& conditions,
                                         const std::vector<std::string>& operations, Millis timeout) {
  const std::string request = encode_object([&](JsonWriter& json) {
    const auto add_element = [&](std::string_view element) { json.add_raw(element); };
    json.add_key("compare").add_array([&] { std::ranges::for_each(conditions, add_element); });
    json.add_key("success").add_array([&] { std::ranges::for_each(operations, add_element); });
  });
  Json response = call_route("kv/txn", request, timeout);
  return response["succeeded"] == true ? get_etcd_integer(response["header"], "revision") : 0;
}

std::string EtcdClient::encode_key(std::string_view key) const {
  return to_base64(get_settings().prefix + std::string(key));
}

std::string EtcdClient::encode_put(std::string_view key, std::string_view value, std::int64_t lease_id) const {
  return encode_object([&](JsonWriter& json) {
    json.add_key("request_put").add_object([&] {
      json.add_field("key", encode_key(key)).add_field("value", to_base64(value));
      if (lease_id != 0) json.add_field("lease", std::to_string(lease_id));
    });
  });
}

std::string EtcdClient::encode_delete(std::string_view key, std::string_view end_key) const {
  const Json range{{"key", encode_key(key)}, {"range_end", end_key.empty() ? "" : encode_key(end_key)}};
  return dump_json({{"request_delete_range", range}});
}

std::string EtcdClient::encode_revision_condition(std::string_view key, std::int64_t revision) const {
  return dump_json({{"key", encode_key(key)}, {"target", "MOD"}, {"mod_revision", std::to_string(revision)}});
}

std::string EtcdClient::encode_value_condition(std::string_view key, std::string_view relation,
                                               std::string_view value) const {
  return dump_json({{"key", encode_key(key)}, {"target", "VALUE"}, {"result", relation}, {"value", to_base64(value)}});
}

}  // namespace slicewatch
