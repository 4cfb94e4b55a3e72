#pragma once

#include "config/settings.h"
#include "registry/fleet/fleet.h"
#include "registry/store/etcd_client.h"
#include "transport/url.h"

namespace slicewatch {

struct RegistrySettings {
  ListenAddress listen{"127.0.0.1", 7420};
  std::vector<std::string> advertise;
  Path tls_certificate;
  Path tls_key;
  Path state_dir;
  EtcdSettings etcd;
  std::size_t max_connections = 0;
  FleetConfig fleet_config;
};

SettingSources parse_registry_flags(int argc, char** argv);
// Throws InputError.
RegistrySettings read_registry_settings(const SettingSources& sources);

}  // namespace slicewatch
