#pragma once

#include <string>
#include <vector>

namespace slicewatch {

std::string read_hostname();

// Returns this machine's addresses, except loopback and link-local addresses, most likely reachable first: the default
// route's interface precedes others (such as container bridges), and IPv4 precedes IPv6.
std::vector<std::string> read_addresses();

}  // namespace slicewatch
