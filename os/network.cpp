#include "os/network.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include <array>
#include <map>
#include <memory>
#include <ranges>

#include "os/files.h"
#include "util/text.h"

namespace slicewatch {
namespace {

std::string find_default_route_interface() {
  const std::string table = read_trimmed_file("/proc/net/route");
  for (const auto line : split(table, '\n')) {
    const auto columns = split(line, '\t');
    if (columns.size() > 7 && columns[1] == "00000000" && columns[7] == "00000000") return std::string(columns[0]);
  }
  return "";
}

}  // namespace

std::string read_hostname() {
  std::array<char, 256> hostname{};
  gethostname(hostname.data(), hostname.size() - 1);
  return hostname.data();
}

std::vector<std::string> read_addresses() {
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> interfaces_owner(interfaces, freeifaddrs);
  const std::string default_interface = find_default_route_interface();
  std::multimap<int, std::string> addresses_by_rank;
  for (const ifaddrs* entry = interfaces; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING) continue;
    const bool is_ipv4 = entry->ifa_addr->sa_family == AF_INET;
    std::array<char, NI_MAXHOST> text{};
    const socklen_t size = is_ipv4 ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    if ((is_ipv4 || entry->ifa_addr->sa_family == AF_INET6) &&
        getnameinfo(entry->ifa_addr, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0 &&
        !std::string_view(text.data()).starts_with("fe80:")) {
      addresses_by_rank.emplace((default_interface == entry->ifa_name ? 0 : 2) + (is_ipv4 ? 0 : 1), text.data());
    }
  }
  return addresses_by_rank | std::views::values | std::ranges::to<std::vector>();
}

}  // namespace slicewatch
