#pragma once

// Keys and certificates as PEM text. All functions throw InputError on failure.

#include <string>
#include <string_view>
#include <vector>

#include "util/time.h"

namespace slicewatch {

// The SNI name sent by a client that has a pin, whatever address it connects to. For this name the server presents its
// self-signed certificate instead of a configured certificate, so renewing the latter never invalidates a pin.
inline constexpr std::string_view kPinnedName = "registry.slicewatch.invalid";

std::string make_private_key();

// Returns "sha256//BASE64", the format of curl's --pinnedpubkey.
std::string compute_pin(std::string_view private_key);
// The "sha256//" prefix is optional.
std::string parse_pin(std::string_view text);

// These certificates never expire. Any CA certificate made from `private_key` verifies any certificate issued from the
// same key, so a client's copy stays valid when the server's addresses change.
std::string make_ca_certificate(std::string_view private_key);
// `names` are host names and IP addresses.
std::string issue_certificate(std::string_view private_key, const std::vector<std::string>& names);

// Returns the earliest notAfter time of the certificates in `chain`.
WallTime get_earliest_expiry(std::string_view chain);

}  // namespace slicewatch
