#include "client/join_string.h"
#include "os/log.h"
#include "protocol/json_builder.h"
#include "registry/api/handlers/handlers.h"
#include "transport/url.h"
#include "util/time.h"

namespace slicewatch {
namespace {

Json token_to_json(const Token& token, WallOffset offset) {
  const auto format_time = [&](Time time) { return format_rfc3339(offset.to_wall(time)); };
  return {{"name", token.name},
          {"role", to_string(token.role)},
          {"created", to_nullable_json(token.created_at.transform(format_time))},
          {"last_used", to_nullable_json(token.last_used_at.transform(format_time))},
          {"last_host", to_nullable_json(token.last_host_id)}};
}

void delete_token(ApiServices& api, const std::string& name) {
  api.tokens.remove_token(name);
  api.store_writer.add_changes({.tokens = {{name, std::nullopt}}});
}

// With an idempotency key the secret is derived from the request, so a retry gets it again although it is not stored.
std::string generate_token_secret(const HttpRequest& request) {
  const std::string key = parse_idempotency_key(request);
  if (key.empty()) return generate_secret();
  return format_secret(
      compute_sha256(fmt::format("{}\n{}\n{}", find_field_value(request.headers, "Authorization"), key, request.body)));
}

void handle_whoami(const RequestContext& context) {
  context.writer.send({.body = dump_json(token_to_json(context.token, context.api.clock.get_offset()))});
}

void handle_list_tokens(const RequestContext& context) {
  const Query query(context.request, {"after", "limit"});
  const auto page = read_page<Token>(
      context.api.tokens.get_tokens_by_name(), query.parse_page_request(),
      [](const Token& token) { return std::optional(token); }, [](const Token& /*token*/) { return 1; });
  context.api.encoder.send_response(context.writer, [page](WallOffset offset) {
    return encode_page("tokens", page, [&](const Token& token) { return dump_json(token_to_json(token, offset)); });
  });
}

void handle_create_token(const RequestContext& context) {
  ApiServices& api = context.api;
  const Json document = parse_json(context.request.body);
  const JsonField body(document);
  body.reject_unknown_keys({"role", "name", "registry"});
  const Role role = body.at("role").parse_with(parse_enum<Role>);
  RegistryCredentials credentials{.urls = api.endpoint.urls, .pin = api.endpoint.pin};
  if (const auto urls = body.find("registry")) credentials.urls = urls->parse_with(parse_server_urls);
  validate_pin_scheme(credentials);
  credentials.token = generate_token_secret(context.request);

  const Digest digest = compute_sha256(credentials.token);
  const auto name_field = body.find("name");
  const std::string name = name_field ? name_field->parse_with(parse_token_name)
                                      : fmt::format("{}-{}", to_string(role), to_hex(digest).substr(0, 10));
  const auto& tokens = api.tokens.get_tokens_by_name();
  const bool is_new = !tokens.contains(name);
  if (is_new) {
    if (tokens.size() >= TokenTable::kMaxTokens)
      throw HttpError(422,
                      fmt::format("the registry is at its limit of {} tokens: revoke some", TokenTable::kMaxTokens));
    log_info("{} created the {} token {}", context.token.name, to_string(role), name);
    api.tokens.add_token({name, role, digest, context.now});
    api.store_writer.add_changes({.tokens = {{name, tokens.at(name)}}});
  } else if (tokens.at(name).digest != digest) {
    throw HttpError(
        409, fmt::format("a token is already named {}: choose another name, or revoke it first", quote_text(name)));
  }

  Json result = token_to_json(tokens.at(name), api.clock.get_offset());
  result.update(
      {{"token", credentials.token}, {"registry", credentials.urls}, {"pin", to_nullable_json(credentials.pin)}});
  result["join"] = encode_join_string({credentials, role});
  const HttpResponse response{201, dump_json(result)};
  if (!is_new) {
    context.send_after_commit(response);
    return;
  }
  // If the commit fails, the client never receives the secret, so the name must become available again.
  api.run_after_commit(
      context.writer, [writer = context.writer, response] { writer.send(response); },
      "the token is withdrawn (after a failover, its name may be in use) because the commit failed",
      [&api, name] { delete_token(api, name); });
}

void handle_revoke_token(const RequestContext& context) {
  ApiServices& api = context.api;
  const auto& tokens = api.tokens.get_tokens_by_name();
  const auto entry = tokens.find(context.id);
  if (entry == tokens.end()) throw HttpError(404, "no token is named " + quote_text(context.id));
  if (!entry->second.created_at) {
    throw HttpError(409, fmt::format("{0} is a built-in token: delete tokens/{0} in the registry's state directory "
                                     "and reload the registry",
                                     context.id));
  }
  log_info("{} revoked the token {}", context.token.name, context.id);
  WriteBatch revocation;
  revocation.add_revocation(entry->second.digest);
  api.store_writer.add_changes(std::move(revocation));
  delete_token(api, std::string(context.id));
  context.send_after_commit({.status = 204});
}

}  // namespace

void add_token_routes(std::vector<Route>& routes) {
  routes.push_back({"GET /v1/whoami", kReaderRoles | kAgentRole, handle_whoami});
  routes.push_back({"GET /v1/tokens", kAdminRole, handle_list_tokens, RequestClass::kBulk});
  routes.push_back({"POST /v1/tokens", kAdminRole, handle_create_token});
  routes.push_back({"DELETE /v1/tokens/{id}", kAdminRole, handle_revoke_token});
}

}  // namespace slicewatch
