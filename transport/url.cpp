#include "transport/url.h"

#include <boost/url/authority_view.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <boost/url/url_view.hpp>
#include <ranges>

#include "util/error.h"
#include "util/text.h"

namespace slicewatch {
namespace {

namespace urls = boost::urls;

bool is_loopback(const urls::authority_view& authority) {
  if (authority.host_type() == urls::host_type::ipv4) return authority.host_ipv4_address().to_bytes()[0] == 127;
  if (authority.host_type() == urls::host_type::ipv6) return authority.host_ipv6_address().is_loopback();
  return to_lower(authority.host()) == "localhost";
}

bool has_valid_port(const urls::authority_view& authority) {
  const std::string_view port = authority.port();
  return is_number(port) && port.size() <= 5 && std::stoi(std::string(port)) <= 65535;
}

std::string parse_server_url(std::string_view text, const UrlOptions& options) {
  const char* default_scheme = is_loopback_authority(text.substr(0, text.find('/'))) ? "http://" : "https://";
  const std::string full_url = (text.contains("://") ? "" : default_scheme) + std::string(text);
  const auto url = urls::parse_absolute_uri(full_url);
  // The message omits the URL, which may contain a password.
  if (full_url.contains('@')) throw InputError("a URL cannot hold a user name or password");
  const bool is_http = url && url->scheme_id() == urls::scheme::http;
  if (!url || (!is_http && url->scheme_id() != urls::scheme::https) || url->encoded_host().empty() ||
      url->has_query() || (url->has_port() && !has_valid_port(url->authority()))) {
    throw InputError("{} is not a URL like https://192.0.2.1:{}", quote_text(text), options.default_port);
  }
  if (is_http && !options.allow_remote_http && !is_loopback(url->authority()))
    throw InputError("{} would send the token unencrypted: use https", quote_text(text));
  if (ListenAddress{url->encoded_host() == "[::]" ? "::" : url->host()}.is_wildcard())
    throw InputError("{} is a wildcard address: use an address that clients can reach", quote_text(text));
  const bool needs_port =
      (full_url != text || options.always_add_port) && !url->has_port() && url->encoded_path().empty();
  return (is_http ? "http" : "https") + std::string(trim(full_url.substr(full_url.find(':')), "/")) +
         (needs_port ? fmt::format(":{}", options.default_port) : "");
}

std::string percent_encode(std::string_view text) { return urls::encode(text, urls::unreserved_chars); }

}  // namespace

std::string ListenAddress::to_string() const { return format_host_port(host, port); }
bool ListenAddress::is_loopback() const { return is_loopback_authority(to_string()); }

ListenAddress parse_listen_address(std::string_view text) {
  const auto authority = urls::parse_authority(trim(text));
  if (!authority || authority->has_userinfo() || !has_valid_port(*authority))
    throw InputError("{} is not an address with a port, like 127.0.0.1:7420", quote_text(text));
  const bool is_host_name =
      authority->host_type() != urls::host_type::ipv4 && authority->host_type() != urls::host_type::ipv6;
  if (is_host_name && !is_loopback(*authority))
    throw InputError("{} has no IP address: to listen on all interfaces, use 0.0.0.0:7420", quote_text(text));
  if (authority->host_type() == urls::host_type::ipv6)
    return {authority->host_ipv6_address().to_string(), authority->port_number()};
  return {is_host_name ? "127.0.0.1" : authority->host_address(), authority->port_number()};
}

std::vector<std::string> parse_server_urls(std::string_view text) { return parse_urls(text, {7420}); }

std::vector<std::string> parse_urls(std::string_view text, const UrlOptions& options) {
  const auto parse_url = [&](std::string_view url) { return parse_server_url(url, options); };
  return split(text, ',') | std::views::transform(parse_url) | std::ranges::to<std::vector>();
}

bool is_loopback_url(std::string_view url) { return is_loopback(urls::url_view(url).authority()); }
std::string get_url_host(std::string_view url) { return urls::url_view(url).host_address(); }

bool is_authority(std::string_view authority) {
  const auto parsed = urls::parse_authority(authority);
  return parsed && !parsed->has_userinfo() && !parsed->encoded_host().empty();
}

bool is_loopback_authority(std::string_view authority) {
  return is_authority(authority) && is_loopback(urls::authority_view(authority));
}

std::string make_target(const std::vector<std::string_view>& path, const Fields& query) {
  std::string target;
  for (const auto segment : path) target += '/' + percent_encode(segment);
  char separator = '?';
  for (const auto& [name, value] : query)
    target += std::exchange(separator, '&') + percent_encode(name) + '=' + percent_encode(value);
  return target;
}

bool parse_target(std::string_view target, HttpRequest& request) {
  const auto url = urls::parse_origin_form(target);
  if (!url) return false;
  for (const auto segment : url->encoded_segments()) request.path.push_back(segment.decode());
  urls::encoding_opts form_encoding;
  form_encoding.space_as_plus = true;
  for (const auto parameter : url->encoded_params()) {
    if (!parameter.key.empty())
      request.query.emplace_back(parameter.key.decode(form_encoding), parameter.value.decode(form_encoding));
  }
  return true;
}

}  // namespace slicewatch
