#pragma once

#include "registry/api/advertised_endpoint.h"
#include "registry/server/settings.h"
#include "transport/http_server.h"

namespace slicewatch {

// Configures the server's TLS key and certificates, and keeps the advertised URLs and pin up to date.
class ServerIdentity : public AdvertisedEndpoint {
 public:
  ServerIdentity(HttpServer& server, Path tls_directory) : server_(server), tls_directory_(std::move(tls_directory)) {}

  // Applies `settings` to new connections; if it throws, nothing has changed. Once a pin exists, an invalid
  // `tls_certificate` is only a warning, because clients with the pin do not use that certificate.
  void apply_settings(const RegistrySettings& settings);
  // Loads a renewed certificate or a changed local address, and warns if the certificate expires soon.
  void refresh_certificates();
  // `peer_urls` are the URLs of the fleet's other registries.
  void set_peer_urls(std::vector<std::string> peer_urls);

  const std::string& get_local_url() const { return local_url_; }
  // Empty unless a certificate is unusable or expires within 30 days.
  const std::string& get_warning() const { return warning_; }

 private:
  void load_custom_certificate(const RegistrySettings& settings);
  void configure_tls(const RegistrySettings& settings);
  std::string find_local_url() const;
  void update_urls();
  void update_warning(std::string message);

  HttpServer& server_;
  Path tls_directory_;
  std::string local_url_;
  std::vector<std::string> peer_urls_;
  RegistrySettings settings_;
  std::optional<TlsIdentity> custom_certificate_;  // the last valid `tls_certificate` and `tls_key`
  std::string custom_certificate_error_;
  std::string warning_;
};

}  // namespace slicewatch
