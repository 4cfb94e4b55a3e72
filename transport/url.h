#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "transport/http.h"

namespace slicewatch {

struct ListenAddress {
  std::string host;  // an IP address, without brackets
  std::uint16_t port = 0;

  std::string to_string() const;
  bool is_loopback() const;
  bool is_wildcard() const { return host == "0.0.0.0" || host == "::"; }
  bool operator==(const ListenAddress&) const = default;
};

// Parses "0.0.0.0:7420", "[::1]:7420" or "localhost:7420". Throws InputError.
ListenAddress parse_listen_address(std::string_view text);

// Parses comma-separated registry URLs and strips trailing slashes. The default scheme is http for loopback and https
// otherwise. Throws InputError, including for http to a non-loopback host, which would expose the token.
std::vector<std::string> parse_server_urls(std::string_view text);
struct UrlOptions {
  int default_port = 0;
  bool allow_remote_http = false;
  bool always_add_port = false;  // otherwise `default_port` applies only to a URL without a scheme
};
// Like `parse_server_urls`, for servers other than the registry.
std::vector<std::string> parse_urls(std::string_view text, const UrlOptions& options);

// Returns the host name or address, without brackets, of a URL from `parse_server_urls`.
std::string get_url_host(std::string_view url);
bool is_loopback_url(std::string_view url);

// `authority` is "host" or "host:port".
bool is_authority(std::string_view authority);
bool is_loopback_authority(std::string_view authority);

// Percent-encodes a request target: ({"v1", "hosts", "a b"}, {{"x", "y"}}) becomes "/v1/hosts/a%20b?x=y".
std::string make_target(const std::vector<std::string_view>& path, const Fields& query = {});
// Sets `request.path` and `request.query`. Returns false if `target` is malformed.
bool parse_target(std::string_view target, HttpRequest& request);

}  // namespace slicewatch
