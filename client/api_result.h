#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

#include "protocol/json.h"

namespace slicewatch {

// The resource does not exist, or too few slices are ready.
class NotFoundError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The registry is unreachable, has failed, or has sent an invalid response.
class RegistryError : public std::runtime_error {
 public:
  explicit RegistryError(const std::string& message, bool retryable = false)
      : std::runtime_error(message), is_retryable(retryable) {}

  bool is_retryable;
};

// The token is invalid or its role is insufficient.
class AccessDeniedError : public RegistryError {
 public:
  using RegistryError::RegistryError;
};

// Calls `decode`, and converts its InputError to a RegistryError: the invalid input is the response from `url`.
template <typename Decode>
auto decode_response(std::string_view url, const Decode& decode) {
  try {
    return decode();
  } catch (const InputError& error) {
    throw RegistryError(fmt::format("invalid registry response from {}: {}", url, error.what()));
  }
}

// Calls `operation`. Returns false if it throws NotFoundError.
template <typename Operation>
bool try_access_resource(const Operation& operation) {
  try {
    operation();
    return true;
  } catch (const NotFoundError&) {
    return false;
  }
}

using SharedJson = std::shared_ptr<const Json>;
template <typename Value>
using Decoder = Value (*)(const JsonField&);

// One resource of a response. It is decoded on demand, so a caller that forwards `json` pays no decoding cost and
// keeps the fields that this version does not decode.
template <typename Value>
struct ApiResult {
  SharedJson json;
  std::string url;  // of the replica that responded
  Decoder<Value> decoder = nullptr;

  // Throws RegistryError.
  Value decode() const {
    return decode_response(url, [this] { return decoder(JsonField(*json)); });
  }
};

template <typename Value>
using ResultVisitor = std::function<void(const ApiResult<Value>&)>;

}  // namespace slicewatch
