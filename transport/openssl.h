#pragma once

// OpenSSL helpers, private to transport/.

#include <openssl/err.h>
#include <openssl/pem.h>

#include <memory>

#include "util/error.h"

namespace slicewatch::openssl {

template <auto Free>
struct FreeWith {
  void operator()(auto* object) const { Free(object); }
};

using Bio = std::unique_ptr<BIO, FreeWith<BIO_free>>;
using Key = std::unique_ptr<EVP_PKEY, FreeWith<EVP_PKEY_free>>;
using Certificate = std::unique_ptr<X509, FreeWith<X509_free>>;

// Clears OpenSSL's error queue. If not `succeeded`, throws an InputError with `message` and OpenSSL's reason.
inline void check_result(bool succeeded, std::string_view message) {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  if (!succeeded) throw InputError("{}{}{}", message, reason == nullptr ? "" : ": ", reason == nullptr ? "" : reason);
}

inline Bio make_memory_reader(std::string_view pem) {
  return Bio(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
}

inline Key read_key(std::string_view pem) {
  // Without a callback, OpenSSL would prompt for a passphrase on the terminal.
  Key key(PEM_read_bio_PrivateKey(
      make_memory_reader(pem).get(), nullptr, [](char*, int, int, void*) { return -1; }, nullptr));
  ERR_clear_error();
  check_result(key != nullptr, "contains no unencrypted PEM private key");
  return key;
}

// Returns the next certificate from `reader`, or null.
inline Certificate read_certificate(const Bio& reader) {
  Certificate certificate(PEM_read_bio_X509(reader.get(), nullptr, nullptr, nullptr));
  ERR_clear_error();
  return certificate;
}

}  // namespace slicewatch::openssl
