// A TLS 1.3 stream through OpenSSL, to compare an encrypted path with.
//
//   tls_stream serve HOST           prints "listening PORT"
//   tls_stream connect HOST PORT    for each line "write SIZE DEPTH COUNT", prints "took NS" for
//   one
#include <openssl/ssl.h>

#include <array>
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "tools/bench/sockets/tcp.h"

namespace dts::bench {
namespace {

using Order = std::array<std::size_t, 2>;  // The size of a write, and how many follow.

void add_certificate(SSL_CTX* context) {
  EVP_PKEY* key = EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256");
  X509* certificate = X509_new();
  X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
  require_call(X509_set_pubkey(certificate, key) == 1 &&
                   X509_sign(certificate, key, EVP_sha256()) > 0 &&
                   SSL_CTX_use_cert_and_key(context, certificate, key, nullptr, 1) == 1,
               "making a certificate");
}

SSL* start(int socket, bool serves) {
  SSL_CTX* context = SSL_CTX_new(TLS_method());
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  SSL_CTX_set_ciphersuites(context, "TLS_AES_256_GCM_SHA384");
  // Without these, it makes two system calls to read each record.
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, 256 << 10);
  if (serves) add_certificate(context);
  SSL* stream = SSL_new(context);
  SSL_set_fd(stream, without_delay(socket));
  require_call((serves ? SSL_accept(stream) : SSL_connect(stream)) == 1, "the handshake");
  return stream;
}

void send(SSL* stream, std::span<const std::byte> bytes) {
  require_call(SSL_write(stream, bytes.data(), static_cast<int>(bytes.size())) > 0, "SSL_write");
}

bool receive(SSL* stream, std::span<std::byte> bytes) {
  for (std::size_t got = 0; !bytes.empty(); bytes = bytes.subspan(got)) {
    if (SSL_read_ex(stream, bytes.data(), bytes.size(), &got) != 1) return false;
  }
  return true;
}

void serve(sockaddr_in address) {
  const int listener = listen_at(address);
  std::cout << "listening " << ntohs(address.sin_port) << std::endl;
  SSL* stream = start(accept_from(listener), true);
  std::vector<std::byte> buffer;
  for (Order order; receive(stream, std::as_writable_bytes(std::span(order)));) {
    buffer.resize(order[0]);
    for (std::size_t i = 0; i < order[1]; ++i) require_call(receive(stream, buffer), "SSL_read");
    send(stream, std::span(buffer).first(1));
  }
}

void load(const sockaddr_in& address) {
  SSL* stream = start(connect_to(address), false);
  std::vector<std::byte> buffer;
  std::string verb;
  std::size_t depth = 0;
  for (Order order; std::cin >> verb >> order[0] >> depth >> order[1];) {
    buffer.resize(order[0]);
    const auto began = std::chrono::steady_clock::now();
    send(stream, std::as_bytes(std::span(order)));
    for (std::size_t i = 0; i < order[1]; ++i) send(stream, buffer);
    require_call(receive(stream, std::span(buffer).first(1)), "SSL_read");
    std::cout << "took " << (std::chrono::steady_clock::now() - began).count() / order[1]
              << std::endl;
  }
}

}  // namespace
}  // namespace dts::bench

int main(int count, char** words) {
  using namespace dts::bench;
  if (count < 3) return 2;
  count == 3 ? serve(address_of(words[2], "0")) : load(address_of(words[2], words[3]));
}
