#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/token.h"

namespace slicewatch {

struct RegistryCredentials {
  std::vector<std::string> urls;  // at least one
  std::string token;
  std::string pin;  // of the registry's public key; if empty, the system must trust the registry's certificate

  bool operator==(const RegistryCredentials&) const = default;
};

// Throws InputError if `credentials` has a pin and a plain HTTP URL, for which the pin cannot be checked.
void validate_pin_scheme(const RegistryCredentials& credentials);

inline constexpr const char* kJoinVariable = "SLICEWATCH_JOIN";

struct JoinCredentials {
  RegistryCredentials credentials;
  Role role = Role::kAgent;
};

// Returns kJoinPrefix, a JSON object in base64url and a checksum: only letters, digits, "-" and "_".
std::string encode_join_string(const JoinCredentials& join);
// Ignores surrounding quotes and all whitespace. Throws an InputError whose message never contains `text`.
JoinCredentials parse_join_string(std::string_view text);

}  // namespace slicewatch
