#pragma once

// The sources of credentials. Every function throws an InputError that names an invalid or unreadable source.

#include <functional>
#include <optional>

#include "client/join_string.h"
#include "os/files.h"

namespace slicewatch {

// Parses a join string that came from `source`, and checks that it has `required_role`.
RegistryCredentials parse_join_source(std::string_view source, std::string_view text,
                                      std::optional<Role> required_role);
// Both return std::nullopt if the source, SLICEWATCH_JOIN or the file, does not exist.
std::optional<RegistryCredentials> read_join_variable(std::optional<Role> required_role = {});
std::optional<RegistryCredentials> read_join_file(const Path& path, std::optional<Role> required_role = {});

// Returns the built-in token of `role` if the registry at `urls` runs on this machine and its files are readable.
std::optional<std::string> find_local_token(const std::vector<std::string>& urls, Role role);
// The directory of cli.toml and of the user's join file; std::nullopt if there is no home directory.
std::optional<Path> find_user_config_directory();

// The values of --registry, --token-file and --pin; empty if the flag is absent.
struct CredentialFlags {
  std::string registry, token_file, pin;
};
// Reads cli.toml. The parameter has the values that sources of higher precedence have set.
using CredentialSettingsReader = std::function<std::optional<RegistryCredentials>(const RegistryCredentials&)>;

// Takes each of the URLs, the token and the pin from the first source that has it: `flags`, their environment
// variables, SLICEWATCH_JOIN, `read_settings`, the user's join file, a registry on this machine. A token that is stored
// with URLs is used only for those URLs or for the same pin. Throws std::runtime_error if no source has a URL.
RegistryCredentials resolve_user_credentials(const CredentialFlags& flags,
                                             const CredentialSettingsReader& read_settings);

}  // namespace slicewatch
