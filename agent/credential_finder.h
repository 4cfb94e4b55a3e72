#pragma once

#include <optional>
#include <string>

#include "agent/settings.h"
#include "client/join_string.h"
#include "probes/gce/metadata.h"

namespace slicewatch {

// The result of reading one source of the agent's credentials. It is empty if the source is not configured.
struct CredentialLookup {
  std::optional<RegistryCredentials> credentials;
  std::string error_message;
  std::string source;

  bool empty() const { return !credentials && error_message.empty(); }
  bool operator==(const CredentialLookup&) const = default;
};

inline constexpr const char* kNotJoinedMessage =
    "this host has not joined a registry: run `slicewatch join` with a string from `slicewatch join-token`";

// The sources in order of precedence. Only the first throws InputError: the others can change while the agent runs,
// and an invalid value must not stop the agent.
CredentialLookup find_credentials_in_settings(const AgentSettings& settings);
CredentialLookup find_credentials_in_join_file(const Path& path);
CredentialLookup find_credentials_in_metadata(const MetadataFacts& metadata);

// Returns a short hash that identifies `credentials` without revealing the token.
std::string compute_credentials_fingerprint(const RegistryCredentials& credentials);

}  // namespace slicewatch
