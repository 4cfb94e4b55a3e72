#pragma once

// The role tokens and the registry's TLS key, as files in the state directory. With etcd, the files are local copies.

#include <map>
#include <optional>
#include <string>

#include "os/secrets.h"

namespace slicewatch {

// File contents, by path relative to the state directory.
using Secrets = std::map<std::string, std::optional<std::string>>;

// Throws InputError unless `name` is the path of a secret and `content` is valid for it.
void check_secret(const std::string& name, const std::string& content);
// The digest does not depend on whitespace or a byte order mark in `content`. For a token, it is the token's SHA-256.
Digest hash_secret(const std::string& name, const std::string& content);
// Reads the files that exist. Throws InputError.
Secrets read_secret_files(const Path& state_dir);
// Creates the missing files, and reads all files.
Secrets read_or_create_secret_files(const Path& state_dir);
// A file with a different secret is first copied to NAME.replaced.
void write_secret_files(const Path& state_dir, const Secrets& secrets);

// Returns the TLS key, and creates it if necessary. Throws InputError if the key is missing but the pin file exists.
std::string read_or_create_key(const Path& tls_directory);

}  // namespace slicewatch
