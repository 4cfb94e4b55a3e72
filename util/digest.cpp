#include "util/digest.h"

// Selects the SHA256_* functions of the OpenSSL 1.1.1 API. Each heartbeat needs two digests, and the EVP functions
// allocate a provider context for every digest.
#define OPENSSL_API_COMPAT 10101
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <span>

#include "util/error.h"

namespace slicewatch {

Digest compute_sha256(std::string_view text) {
  SHA256_CTX context;
  Digest digest{};
  SHA256_Init(&context);
  SHA256_Update(&context, text.data(), text.size());
  SHA256_Final(digest.data(), &context);
  return digest;
}

std::uint64_t truncate_digest(const Digest& digest) {
  std::uint64_t value = 0;
  for (const unsigned char byte : std::span(digest).first(sizeof value)) value = (value << 8U) | byte;
  return value;
}

std::string to_hex(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

Digest parse_hex_digest(const std::string& hex) {
  Digest digest{};
  std::size_t length = 0;
  if (OPENSSL_hexstr2buf_ex(digest.data(), digest.size(), &length, hex.c_str(), '\0') != 1 || length != digest.size())
    throw InputError("is not a SHA-256 digest");
  return digest;
}

bool is_equal_constant_time(const Digest& a, const Digest& b) {
  return CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace slicewatch
