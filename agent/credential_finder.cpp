#include "agent/credential_finder.h"

#include "client/credentials.h"
#include "os/secrets.h"

namespace slicewatch {
namespace {

// Calls `read_source`, and stores an InputError in the result instead of throwing it.
template <typename Read>
CredentialLookup try_read_credentials(const std::string& source, const Read& read_source) {
  try {
    const std::optional<RegistryCredentials> credentials = read_source();
    return {.credentials = credentials, .source = credentials ? source : ""};
  } catch (const InputError& error) {
    return {.error_message = error.what(), .source = source};
  }
}

}  // namespace

CredentialLookup find_credentials_in_settings(const AgentSettings& settings) {
  if (settings.registries.empty() != settings.token_file.empty())
    throw InputError("registry and token_file must be set together: set both, or neither and use a join string");
  if (!settings.registries.empty()) {
    RegistryCredentials credentials{settings.registries, read_secret(settings.token_file), settings.pin};
    validate_pin_scheme(credentials);
    return {.credentials = std::move(credentials), .source = "the setting registry"};
  }
  if (!settings.pin.empty()) throw InputError("pin requires registry and token_file; a join string includes its pin");
  const auto credentials = read_join_variable(Role::kAgent);
  return {.credentials = credentials, .source = credentials ? kJoinVariable : ""};
}

CredentialLookup find_credentials_in_join_file(const Path& path) {
  return try_read_credentials(path, [&] { return read_join_file(path, Role::kAgent); });
}

CredentialLookup find_credentials_in_metadata(const MetadataFacts& metadata) {
  const std::string_view text = get_value_or_empty(metadata.values, "instance/attributes/slicewatch-join");
  if (text.empty()) return {};
  const std::string source = "the instance attribute slicewatch-join";
  return try_read_credentials(source, [&] { return parse_join_source(source, text, Role::kAgent); });
}

std::string compute_credentials_fingerprint(const RegistryCredentials& credentials) {
  return to_hex(compute_sha256(encode_join_string({credentials}))).substr(0, 12);
}

}  // namespace slicewatch
