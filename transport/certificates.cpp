#include "transport/certificates.h"

#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <set>

#include "transport/base64.h"
#include "transport/openssl.h"
#include "util/text.h"

namespace slicewatch {
namespace {

using openssl::check_result;

constexpr std::string_view kPinPrefix = "sha256//";

template <typename Write>
std::string to_pem(const Write& write) {
  const openssl::Bio memory(BIO_new(BIO_s_mem()));
  check_result(memory && write(memory.get()) == 1, "cannot write PEM");
  char* text = nullptr;
  const long length = BIO_get_mem_data(memory.get(), &text);
  return {text, static_cast<std::size_t>(length)};
}

std::string compute_key_digest(const openssl::Key& key) {
  unsigned char* encoded = nullptr;
  const int length = i2d_PUBKEY(key.get(), &encoded);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  const bool is_hashed = length > 0 && SHA256(encoded, length, digest.data()) != nullptr;
  OPENSSL_free(encoded);
  check_result(is_hashed, "cannot hash the public key");
  return {digest.begin(), digest.end()};
}

bool set_common_name(X509_NAME* name, const std::string& text) {
  return X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, reinterpret_cast<const unsigned char*>(text.c_str()), -1,
                                    -1, 0) == 1;
}

std::string sign_certificate(std::string_view private_key, std::string_view role,
                             const std::vector<std::pair<int, std::string>>& extensions) {
  const openssl::Key key = openssl::read_key(private_key);
  const std::string name_prefix = "slicewatch " + compute_fingerprint(compute_key_digest(key));
  const openssl::Certificate certificate_owner(X509_new());
  X509* certificate = certificate_owner.get();
  std::uint64_t serial = 0;
  // notBefore is early enough for a client with a slow clock. notAfter is RFC 5280's value for no expiry.
  check_result(certificate != nullptr && RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial) == 1 &&
                   X509_set_version(certificate, X509_VERSION_3) == 1 &&
                   ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1U) == 1 &&
                   ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "20000101000000Z") == 1 &&
                   ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") == 1 &&
                   set_common_name(X509_get_subject_name(certificate), fmt::format("{} {}", name_prefix, role)) &&
                   set_common_name(X509_get_issuer_name(certificate), name_prefix + " authority") &&
                   X509_set_pubkey(certificate, key.get()) == 1,
               "cannot create a certificate");
  X509V3_CTX context{};
  X509V3_set_ctx(&context, certificate, certificate, nullptr, nullptr, 0);
  for (const auto& [nid, value] : extensions) {
    const std::unique_ptr<X509_EXTENSION, openssl::FreeWith<X509_EXTENSION_free>> extension(
        X509V3_EXT_conf_nid(nullptr, &context, nid, value.c_str()));
    check_result(extension && X509_add_ext(certificate, extension.get(), -1) == 1, "cannot add the extension " + value);
  }
  check_result(X509_sign(certificate, key.get(), EVP_sha256()) > 0, "cannot sign a certificate");
  return to_pem([&](BIO* out) { return PEM_write_bio_X509(out, certificate); });
}

bool is_ip_address(const std::string& name) {
  return std::unique_ptr<ASN1_OCTET_STRING, openssl::FreeWith<ASN1_OCTET_STRING_free>>(a2i_IPADDRESS(name.c_str())) !=
         nullptr;
}

}  // namespace

std::string make_private_key() {
  const openssl::Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  check_result(key != nullptr, "cannot generate a private key");
  return to_pem(
      [&](BIO* out) { return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr); });
}

std::string compute_pin(std::string_view private_key) {
  return std::string(kPinPrefix) + to_base64(compute_key_digest(openssl::read_key(private_key)));
}

std::string parse_pin(std::string_view text) {
  const auto digest = from_base64(text.substr(text.starts_with(kPinPrefix) ? kPinPrefix.size() : 0));
  if (!digest || digest->size() != SHA256_DIGEST_LENGTH)
    throw InputError("{} is not a pin: use the content of the registry's tls/pin file", quote_text(text));
  return std::string(kPinPrefix) + to_base64(*digest);
}

std::string make_ca_certificate(std::string_view private_key) {
  return sign_certificate(private_key, "authority",
                          {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                           {NID_key_usage, "critical,keyCertSign"},
                           {NID_subject_key_identifier, "hash"}});
}

std::string issue_certificate(std::string_view private_key, const std::vector<std::string>& names) {
  std::set<std::string> entries{fmt::format("DNS:{}", kPinnedName)};
  for (const std::string& name : names) {
    if (is_ip_address(name)) {
      entries.insert("IP:" + name);
    } else if (has_only_alnum_and(name, ".-")) {
      entries.insert("DNS:" + name);
    }
  }
  return sign_certificate(private_key, "registry",
                          {{NID_basic_constraints, "critical,CA:FALSE"},
                           {NID_key_usage, "critical,digitalSignature"},
                           {NID_ext_key_usage, "serverAuth"},
                           {NID_subject_key_identifier, "hash"},
                           {NID_authority_key_identifier, "keyid:always"},
                           {NID_subject_alt_name, fmt::to_string(fmt::join(entries, ","))}});
}

WallTime get_earliest_expiry(std::string_view chain) {
  WallTime earliest = WallTime::max();
  const openssl::Bio reader = openssl::make_memory_reader(chain);
  while (const auto certificate = openssl::read_certificate(reader)) {
    std::tm not_after{};
    check_result(ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &not_after) == 1, "has a malformed date");
    earliest = std::min(earliest, WallTime(std::chrono::seconds(timegm(&not_after))));
  }
  check_result(earliest != WallTime::max(), "contains no PEM certificate");
  return earliest;
}

}  // namespace slicewatch
