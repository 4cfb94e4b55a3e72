#include "registry/api/token_table.h"

#include <algorithm>

namespace slicewatch {
namespace {

std::string_view get_bearer_secret(const HttpRequest& request) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view header = find_field_value(request.headers, "Authorization");
  return to_lower(header.substr(0, kScheme.size())) == kScheme ? trim(header.substr(kScheme.size())) : "";
}

const char* explain_invalid_secret(std::string_view secret) {
  if (secret.empty()) return "a token is required: send the header Authorization: Bearer TOKEN";
  if (secret.starts_with(kJoinPrefix)) return "expected a token, not a join string: see `slicewatch join-token --json`";
  return "the token is unknown to this registry, or has been revoked";
}

}  // namespace

void TokenTable::load_built_in_tokens(const Path& directory) {
  make_private_directory(directory);
  std::vector<Token> role_tokens;
  for (const auto role : get_enum_names(Role{})) {
    const Path path = directory / role;
    const Digest digest = compute_sha256(read_or_create_secret(path));
    const Token* existing = by_digest_.contains(digest) ? by_digest_.at(digest) : nullptr;
    if (std::ranges::contains(role_tokens, digest, &Token::digest) || (existing != nullptr && existing->created_at))
      throw InputError("{} duplicates another token: delete the file to generate a new token", path.string());
    role_tokens.push_back({std::string(role), parse_enum<Role>(role), digest});
    if (existing != nullptr) role_tokens.back().last_used_at = existing->last_used_at;
  }
  for (const Token& token : role_tokens) remove_token(token.name);
  for (Token& token : role_tokens) add_token(std::move(token));
}

void TokenTable::add_token(Token token) {
  Token& entry = by_name_[token.name];
  entry = std::move(token);
  by_digest_[entry.digest] = &entry;
}

void TokenTable::remove_token(const std::string& name) {
  if (const auto node = by_name_.extract(name)) by_digest_.erase(node.mapped().digest);
}

Token* TokenTable::find_token(const HttpRequest& request) {
  const std::string_view secret = get_bearer_secret(request);
  // The lookup time depends only on the digest, so it reveals nothing about any secret.
  const auto entry = by_digest_.find(compute_sha256(secret));
  return secret.empty() || entry == by_digest_.end() ? nullptr : entry->second;
}

Token& TokenTable::authenticate_request(const HttpRequest& request, Time now) {
  Token* token = find_token(request);
  if (token == nullptr)
    throw HttpError(401, explain_invalid_secret(get_bearer_secret(request)), {{"WWW-Authenticate", "Bearer"}});
  token->last_used_at = now;
  return *token;
}

}  // namespace slicewatch
