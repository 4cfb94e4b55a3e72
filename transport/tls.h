#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct ssl_st;      // NOLINT(readability-identifier-naming)
struct ssl_ctx_st;  // NOLINT(readability-identifier-naming)
struct bio_st;      // NOLINT(readability-identifier-naming)

namespace slicewatch {

// Both members are PEM text.
struct TlsIdentity {
  std::string chain;
  std::string key;
};

// The certificates that a server presents. Cheap to copy.
class TlsServer {
 public:
  // Presents `self_signed` if the SNI name is kPinnedName or `configured` is nullopt. Throws InputError.
  TlsServer(const TlsIdentity& self_signed, const std::optional<TlsIdentity>& configured);

 private:
  friend class TlsSession;
  std::shared_ptr<ssl_ctx_st> pinned_context_;
  std::shared_ptr<ssl_ctx_st> default_context_;
};

// The server side of one TLS connection. It performs no I/O and holds no buffers while idle. Asio's TLS stream would
// hold about 70 KiB per connection, and there is one connection per host.
class TlsSession {
 public:
  enum class Status : std::uint8_t { kOpen, kClosed, kPlainHttp };

  explicit TlsSession(TlsServer server);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  // Consumes all of `ciphertext` and appends the decrypted bytes to `plaintext`.
  Status receive(std::string_view ciphertext, std::string& plaintext);
  void send(std::string_view plaintext);
  void close();
  // Returns the ciphertext to send to the client. The caller clears it after sending.
  std::string& get_outgoing() { return outgoing_; }

 private:
  static bio_st* create_bio(TlsSession* session);

  TlsServer server_;  // keeps the pinned context alive for the SNI callback
  ssl_st* ssl_;
  std::string_view incoming_;
  std::string outgoing_;
  bool failed_ = false;
};

}  // namespace slicewatch
