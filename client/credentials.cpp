#include "client/credentials.h"

#include <algorithm>

#include "os/secrets.h"
#include "os/state_dir.h"
#include "transport/certificates.h"
#include "transport/url.h"

namespace slicewatch {
namespace {

std::optional<RegistryCredentials> read_local_registry(const Path& state_dir, Role role) {
  const auto url = read_published_url(state_dir);
  if (!url) return std::nullopt;
  RegistryCredentials credentials{parse_server_urls(*url), read_secret(state_dir / "tokens" / to_string(role))};
  if (url->starts_with("https://")) credentials.pin = parse_pin(trim(read_input_file(state_dir / "tls/pin")));
  return credentials;
}

std::optional<RegistryCredentials> read_user_join_file() {
  const auto directory = find_user_config_directory();
  std::error_code ignored;
  return directory && std::filesystem::exists(*directory / "join", ignored) ? read_join_file(*directory / "join")
                                                                            : std::nullopt;
}

// Sets the empty members of `credentials` from `fallback`, unless `fallback` is for another registry.
void merge_credentials(RegistryCredentials& credentials, const RegistryCredentials& fallback) {
  if (credentials.urls.empty()) credentials.urls = fallback.urls;
  const auto is_fallback_url = [&](const std::string& url) { return std::ranges::contains(fallback.urls, url); };
  const bool has_same_pin = !fallback.pin.empty() && credentials.pin == fallback.pin;
  if (!has_same_pin && !std::ranges::all_of(credentials.urls, is_fallback_url)) return;
  if (credentials.pin.empty()) credentials.pin = fallback.pin;
  if (credentials.token.empty()) credentials.token = fallback.token;
}

// Returns an empty value if `flag_value` and the environment variable are both empty.
template <typename Parse>
auto parse_flag_or_variable(const char* flag, const std::string& flag_value, const char* variable, const Parse& parse) {
  const std::string text = flag_value.empty() ? get_environment_variable(variable) : flag_value;
  if (text.empty()) return decltype(parse(text))();
  return with_error_context(flag_value.empty() ? variable : flag, [&] { return parse(text); });
}

}  // namespace

RegistryCredentials parse_join_source(std::string_view source, std::string_view text,
                                      std::optional<Role> required_role) {
  JoinCredentials join = with_error_context(source, [&] { return parse_join_string(text); });
  if (required_role && join.role != *required_role) {
    throw InputError("{}: the join string is for the role {}, but the role {} is required", source,
                     to_string(join.role), to_string(*required_role));
  }
  return std::move(join.credentials);
}

std::optional<RegistryCredentials> read_join_variable(std::optional<Role> required_role) {
  const std::string text = get_environment_variable(kJoinVariable);
  if (trim(text).empty()) return std::nullopt;
  return parse_join_source(kJoinVariable, text, required_role);
}

std::optional<RegistryCredentials> read_join_file(const Path& path, std::optional<Role> required_role) {
  if (const auto text = try_read_file(path)) return parse_join_source(path.string(), *text, required_role);
  if (errno == ENOENT) return std::nullopt;
  throw InputError("cannot read {}: {}", path.string(), get_errno_message());
}

std::optional<std::string> find_local_token(const std::vector<std::string>& urls, Role role) {
  for (const Path& state_dir : list_candidate_state_dirs("registry")) {
    if (const auto local = read_local_registry(state_dir, role); local && local->urls == urls) return local->token;
  }
  return std::nullopt;
}

std::optional<Path> find_user_config_directory() {
  const auto config_home = get_xdg_directory("XDG_CONFIG_HOME", ".config");
  return config_home ? std::optional(*config_home / "slicewatch") : std::nullopt;
}

RegistryCredentials resolve_user_credentials(const CredentialFlags& flags,
                                             const CredentialSettingsReader& read_settings) {
  RegistryCredentials credentials{
      .urls = parse_flag_or_variable("--registry", flags.registry, "SLICEWATCH_REGISTRY", parse_server_urls),
      .token = flags.token_file.empty() ? parse_flag_or_variable("", "", "SLICEWATCH_TOKEN", parse_secret)
                                        : read_secret(flags.token_file),
      .pin = parse_flag_or_variable("--pin", flags.pin, "SLICEWATCH_PIN", parse_pin)};
  // A source is read only if a value is still missing, so an error in an unneeded source has no effect.
  const auto merge_source = [&](const auto& read_source) {
    const auto& [urls, token, pin] = credentials;
    if (!urls.empty() && !token.empty() && (!pin.empty() || urls.front().starts_with("http:"))) return;
    if (const auto fallback = read_source()) merge_credentials(credentials, *fallback);
  };
  merge_source([] { return read_join_variable(); });
  merge_source([&] { return read_settings(credentials); });
  merge_source(read_user_join_file);
  for (const Path& state_dir : list_candidate_state_dirs("registry"))
    merge_source([&] { return read_local_registry(state_dir, Role::kAdmin); });
  if (credentials.urls.empty()) {
    throw std::runtime_error(
        "no registry is configured, and no registry that this user can read runs on this machine: run `slicewatch "
        "join`, or set SLICEWATCH_REGISTRY and SLICEWATCH_TOKEN. On the registry's machine, use sudo and check that "
        "the registry is running");
  }
  validate_pin_scheme(credentials);
  return credentials;
}

}  // namespace slicewatch
