#include "agent/credential_selector.h"

#include "client/registry_client.h"
#include "os/log.h"

namespace slicewatch {
namespace {

constexpr std::chrono::seconds kCredentialTestInterval{5};

std::expected<void, std::string> test_credentials(const RegistryCredentials& credentials) {
  RegistryClient registry(credentials, kCredentialTestInterval);
  const ClientResponse response = registry.send_request("GET", "/v1/whoami");
  if (response.status == 200) return {};
  return std::unexpected(registry.format_error(response));
}

}  // namespace

void CredentialSelector::update_credentials(const CredentialLookup& candidate, Time now) {
  if (!candidate.error_message.empty()) {
    error_ = candidate.error_message;
  } else if (!candidate.credentials || !has_succeeded_ || candidate.credentials == credentials_) {
    adopt_credentials(candidate);
  } else if (!test_result_.valid()) {
    if (*candidate.credentials == tested_credentials_ && now < next_test_time_) return;
    tested_credentials_ = *candidate.credentials;
    test_result_ = std::async(std::launch::async, test_credentials, tested_credentials_);
  } else if (test_result_.wait_for(Millis(0)) == std::future_status::ready) {
    const auto result = test_result_.get();
    next_test_time_ = result ? now : now + kCredentialTestInterval;
    if (*candidate.credentials != tested_credentials_) return;
    if (result) {
      adopt_credentials(candidate);
    } else {
      error_ = fmt::format("{}: {}", candidate.source, result.error());
    }
  }
}

void CredentialSelector::adopt_credentials(const CredentialLookup& candidate) {
  error_.clear();
  if (std::exchange(credentials_, candidate.credentials) == candidate.credentials) return;
  has_succeeded_ = false;
  if (candidate.credentials) log_info("the registry and token are from {}", candidate.source);
}

}  // namespace slicewatch
