#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace slicewatch {

using Digest = std::array<unsigned char, 32>;

Digest compute_sha256(std::string_view text);
// Returns the first 8 bytes of `digest` as a big-endian integer.
std::uint64_t truncate_digest(const Digest& digest);
std::string to_hex(const Digest& digest);
// Throws InputError.
Digest parse_hex_digest(const std::string& hex);

// The run time does not depend on the position of the first difference, which prevents timing attacks.
bool is_equal_constant_time(const Digest& a, const Digest& b);

}  // namespace slicewatch
