#pragma once

#include <string>
#include <string_view>

#include "os/files.h"
#include "util/digest.h"

namespace slicewatch {

// Both strip whitespace and a byte order mark, and throw an InputError that never includes the secret.
std::string parse_secret(std::string_view text);
std::string read_secret(const Path& path);
// Returns kTokenPrefix, by which `redact_secrets` recognises the secret, followed by 192 random bits in hex.
std::string generate_secret();
// Returns a secret in the same format, using the first 192 bits of `digest`.
std::string format_secret(const Digest& digest);
// Creates the file with a random secret if it does not exist.
std::string read_or_create_secret(const Path& path);

}  // namespace slicewatch
