#pragma once

#include <expected>
#include <future>

#include "agent/credential_finder.h"
#include "util/time.h"

namespace slicewatch {

// Selects the credentials that the agent uses. Working credentials are replaced only after the registry has accepted
// the new credentials, so an invalid value that is deployed to all hosts disconnects none of them.
class CredentialSelector {
 public:
  // Call this periodically. It does not block: `candidate` is tested on another thread.
  void update_credentials(const CredentialLookup& candidate, Time now);
  void record_success() { has_succeeded_ = true; }

  const std::optional<RegistryCredentials>& get_credentials() const { return credentials_; }
  // Returns the reason why the last candidate is not in use, or an empty string.
  const std::string& get_error() const { return error_; }

 private:
  void adopt_credentials(const CredentialLookup& candidate);

  std::optional<RegistryCredentials> credentials_;
  bool has_succeeded_ = false;
  std::string error_;
  RegistryCredentials tested_credentials_;
  Time next_test_time_;
  std::future<std::expected<void, std::string>> test_result_;
};

}  // namespace slicewatch
