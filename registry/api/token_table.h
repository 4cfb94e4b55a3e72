#pragma once

#include <map>

#include "model/token.h"
#include "os/secrets.h"
#include "transport/http.h"

namespace slicewatch {

// The valid tokens: one built-in token per role, read from a file, and named tokens. It holds digests, never secrets.
class TokenTable {
 public:
  static constexpr std::size_t kMaxTokens = 250'000;

  // Loads the built-in tokens from `directory` and creates missing files. If it throws, no token has changed.
  void load_built_in_tokens(const Path& directory);
  void add_token(Token token);
  void remove_token(const std::string& name);

  // Returns null unless `request` has a valid bearer token.
  Token* find_token(const HttpRequest& request);
  // Like `find_token`, but records `now` as the token's last use. Throws HttpError 401.
  Token& authenticate_request(const HttpRequest& request, Time now);
  const std::map<std::string, Token, std::less<>>& get_tokens_by_name() const { return by_name_; }

 private:
  std::map<std::string, Token, std::less<>> by_name_;
  std::map<Digest, Token*> by_digest_;
};

}  // namespace slicewatch
