#include "transport/tls.h"

#include <openssl/ssl.h>

#include <array>

#include "transport/certificates.h"
#include "transport/openssl.h"

namespace slicewatch {
namespace {

std::shared_ptr<SSL_CTX> make_context(const TlsIdentity& identity) {
  using openssl::check_result;
  std::shared_ptr<SSL_CTX> context_owner(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* context = context_owner.get();
  check_result(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1 &&
                   SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") == 1,
               "cannot set up TLS");
  // Connections are long-lived, so session resumption would save little and cost memory per session.
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);

  const openssl::Bio chain = openssl::make_memory_reader(identity.chain);
  const auto leaf = openssl::read_certificate(chain);
  check_result(leaf && SSL_CTX_use_certificate(context, leaf.get()) == 1, "cannot use the certificate");
  constexpr std::string_view kPemHeader = "-----BEGIN CERTIFICATE";
  for (auto offset = identity.chain.find(kPemHeader);
       (offset = identity.chain.find(kPemHeader, offset + 1)) != std::string::npos;) {
    const auto issuer = openssl::read_certificate(chain);
    check_result(issuer && SSL_CTX_add1_chain_cert(context, issuer.get()) == 1,
                 "a certificate in the chain is malformed");
  }
  check_result(SSL_CTX_use_PrivateKey(context, openssl::read_key(identity.key).get()) == 1 &&
                   SSL_CTX_check_private_key(context) == 1,
               "the private key does not match the first certificate");
  return context_owner;
}

int select_context_by_name(SSL* ssl, int* /*alert*/, void* pinned_context) {
  const char* name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
  if (name != nullptr && name == kPinnedName) SSL_set_SSL_CTX(ssl, static_cast<SSL_CTX*>(pinned_context));
  return SSL_TLSEXT_ERR_OK;
}

}  // namespace

TlsServer::TlsServer(const TlsIdentity& self_signed, const std::optional<TlsIdentity>& configured)
    : pinned_context_(make_context(self_signed)),
      default_context_(configured ? make_context(*configured) : pinned_context_) {
  if (!configured) return;
  SSL_CTX_set_tlsext_servername_callback(default_context_.get(), select_context_by_name);
  SSL_CTX_set_tlsext_servername_arg(default_context_.get(), pinned_context_.get());
}

TlsSession::TlsSession(TlsServer server) : server_(std::move(server)), ssl_(SSL_new(server_.default_context_.get())) {
  BIO* bio = ssl_ == nullptr ? nullptr : create_bio(this);
  failed_ = bio == nullptr;
  if (failed_) return;
  SSL_set_bio(ssl_, bio, bio);
  SSL_set_accept_state(ssl_);
}

TlsSession::~TlsSession() { SSL_free(ssl_); }

// Creates a BIO that reads from `session->incoming_` and writes to `session->outgoing_`.
BIO* TlsSession::create_bio(TlsSession* session) {
  static const BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "session");
    BIO_meth_set_read_ex(method, [](BIO* bio, char* buffer, std::size_t capacity, std::size_t* bytes_read) {
      std::string_view& incoming = static_cast<TlsSession*>(BIO_get_data(bio))->incoming_;
      *bytes_read = incoming.copy(buffer, capacity);
      incoming.remove_prefix(*bytes_read);
      *bytes_read == 0 ? BIO_set_retry_read(bio) : BIO_clear_retry_flags(bio);
      return *bytes_read == 0 ? 0 : 1;
    });
    BIO_meth_set_write_ex(method, [](BIO* bio, const char* bytes, std::size_t length, std::size_t* bytes_written) {
      static_cast<TlsSession*>(BIO_get_data(bio))->outgoing_.append(bytes, length);
      *bytes_written = length;
      return 1;
    });
    BIO_meth_set_ctrl(method, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }();
  BIO* bio = BIO_new(kMethod);
  if (bio != nullptr) BIO_set_data(bio, session);
  return bio;
}

TlsSession::Status TlsSession::receive(std::string_view ciphertext, std::string& plaintext) {
  static thread_local std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  incoming_ = ciphertext;
  while (!failed_ && !incoming_.empty()) {
    if (const int length = SSL_read(ssl_, record.data(), record.size()); length > 0) {
      plaintext.append(record.data(), length);
    } else if (const int error = SSL_get_error(ssl_, length); error != SSL_ERROR_WANT_READ) {
      const bool is_plain_http = ERR_GET_REASON(ERR_peek_error()) == SSL_R_HTTP_REQUEST;
      ERR_clear_error();
      // After close_notify the session can still send, because the client may be waiting for responses.
      failed_ = error != SSL_ERROR_ZERO_RETURN;
      return is_plain_http ? Status::kPlainHttp : Status::kClosed;
    }
  }
  return failed_ ? Status::kClosed : Status::kOpen;
}

void TlsSession::send(std::string_view plaintext) {
  std::size_t bytes_written = 0;
  if (failed_ || plaintext.empty() || SSL_write_ex(ssl_, plaintext.data(), plaintext.size(), &bytes_written) == 1)
    return;
  ERR_clear_error();
  failed_ = true;
}

void TlsSession::close() {
  if (!std::exchange(failed_, true)) SSL_shutdown(ssl_);
  ERR_clear_error();
}

}  // namespace slicewatch
