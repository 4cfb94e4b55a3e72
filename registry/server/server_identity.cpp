#include "registry/server/server_identity.h"

#include "os/clock.h"
#include "os/log.h"
#include "os/network.h"
#include "registry/store/secret_files.h"
#include "transport/certificates.h"
#include "util/time.h"

namespace slicewatch {
namespace {

constexpr std::chrono::days kExpiryWarningPeriod{30};

TlsIdentity issue_server_identity(const std::string& key, const RegistrySettings& settings) {
  std::vector<std::string> subject_names = read_addresses();
  subject_names.insert(subject_names.end(), {"localhost", "127.0.0.1", "::1", read_hostname()});
  for (const std::string& url : settings.advertise) subject_names.push_back(get_url_host(url));
  return {issue_certificate(key, subject_names), key};
}

}  // namespace

void ServerIdentity::apply_settings(const RegistrySettings& settings) {
  if (!settings.listen.is_loopback()) configure_tls(settings);
  settings_ = settings;
  local_url_ = find_local_url();
  update_urls();
  update_warning(custom_certificate_error_);
}

void ServerIdentity::configure_tls(const RegistrySettings& settings) {
  load_custom_certificate(settings);
  const Path key_path = tls_directory_ / "key.pem";
  // With etcd, an untrusted temporary key is used until the shared key has been fetched.
  if (settings.etcd.is_enabled() && !std::filesystem::exists(key_path)) {
    server_.enable_tls({issue_server_identity(make_private_key(), settings), custom_certificate_});
    return;
  }
  const std::string key = read_or_create_key(tls_directory_);
  std::string new_pin = with_error_context(key_path.string(), [&] { return compute_pin(key); });
  const TlsServer tls(issue_server_identity(key, settings), custom_certificate_);
  if (read_trimmed_file(tls_directory_ / "pin") != new_pin || !std::filesystem::exists(tls_directory_ / "ca.pem")) {
    write_private_file(tls_directory_ / "ca.pem", make_ca_certificate(key));
    write_private_file(tls_directory_ / "pin", new_pin + '\n');
  }
  server_.enable_tls(tls);
  pin = std::move(new_pin);
}

void ServerIdentity::load_custom_certificate(const RegistrySettings& settings) {
  custom_certificate_error_.clear();
  if (settings.tls_certificate.empty()) {
    custom_certificate_.reset();
    return;
  }
  try {
    TlsIdentity certificate{read_input_file(settings.tls_certificate), read_input_file(settings.tls_key)};
    with_error_context(fmt::format("{} with {}", settings.tls_certificate.string(), settings.tls_key.string()),
                       [&] { return TlsServer(certificate, std::nullopt); });
    custom_certificate_ = std::move(certificate);
  } catch (const InputError& error) {
    if (!std::filesystem::exists(tls_directory_ / "pin")) throw;
    custom_certificate_error_ = fmt::format("clients without a pin get the {} certificate: {}",
                                            custom_certificate_ ? "old" : "self-signed", error.what());
  }
}

void ServerIdentity::refresh_certificates() {
  try {
    // A new key invalidates the pin on every host, so only an explicit reload applies it.
    if (const Path key_path = tls_directory_ / "key.pem"; !pin.empty() && compute_pin(read_input_file(key_path)) != pin)
      throw InputError("{} has changed", key_path.string());
    apply_settings(settings_);
  } catch (const std::runtime_error& error) {
    update_warning(fmt::format("keeping the old certificates: {}", error.what()));
  }
}

void ServerIdentity::update_warning(std::string message) {
  const WallTime now = get_wall_time();
  const WallTime expiry = custom_certificate_ ? get_earliest_expiry(custom_certificate_->chain) : WallTime::max();
  if (expiry - kExpiryWarningPeriod < now) {
    // The message contains `day_count`, so it changes and is logged again every day.
    const auto day_count = std::chrono::floor<std::chrono::days>(std::chrono::abs(expiry - now)).count();
    message += fmt::format(fmt::runtime(expiry > now ? "{}{} expires in {}, at {}" : "{}{} expired {} ago, at {}"),
                           message.empty() ? "" : "; ", settings_.tls_certificate.string(),
                           format_count(day_count, "day"), format_rfc3339(expiry));
  }
  if (std::exchange(warning_, message) != message && !message.empty()) log_warning("{}", message);
}

void ServerIdentity::set_peer_urls(std::vector<std::string> peer_urls) {
  peer_urls_ = std::move(peer_urls);
  update_urls();
}

void ServerIdentity::update_urls() {
  urls = settings_.advertise;
  if (!urls.empty()) return;
  urls.push_back(local_url_);
  urls.append_range(peer_urls_);
}

std::string ServerIdentity::find_local_url() const {
  const ListenAddress address = server_.get_address();
  if (!address.is_wildcard()) return server_.get_url();
  for (const std::string& host : read_addresses()) {
    // An IPv4 socket does not accept IPv6 clients.
    if (address.host == "::" || !host.contains(':')) return "https://" + ListenAddress{host, address.port}.to_string();
  }
  return server_.get_url();
}

}  // namespace slicewatch
