// What the shim, inside a program, asks of the helper process.
//
// Each conversation has a Unix socket of its own (SOCK_SEQPACKET) to the helper's abstract address.
// So the shim keeps no descriptor that the program could close, and works after fork and chroot.
#pragma once

#include <netinet/in.h>
#include <sys/types.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace dts::preload::control {

// A shim talks only to a helper of the same version.
inline constexpr std::uint32_t kVersion = 1;
inline constexpr std::string_view kHelperFile = "dts-helper";
// The variable by which a process's descendants find its helper.
inline constexpr std::string_view kHelperVariable = "DTS_PRELOAD_HELPER";
// A new helper writes its Contact to this descriptor, and lives at least until that is closed.
inline constexpr int kLaunchFd = 3;

// In hexadecimal digits.
using Secret = std::array<char, 32>;

// How to reach one helper. Any user can list `name`, but only the program knows `secret`.
struct Contact {
  std::array<char, 16> name;
  Secret secret;
};

struct UnixAddress {
  explicit UnixAddress(const Contact& contact) {
    constexpr std::string_view kPrefix = "dts-helper-";
    const char* end =
        std::ranges::copy(contact.name, std::ranges::copy(kPrefix, raw.sun_path + 1).out).out;
    size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + (end - raw.sun_path));
  }
  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(&raw); }

  sockaddr_un raw{AF_UNIX};
  socklen_t size = 0;
};

enum class Ask : std::uint32_t {
  // The reply is a Settings, with a file. The helper lives while any process has that file mapped.
  kAttach,
  // With a socket that is about to listen.
  kListen,
  // With an accepted socket and its listener. A yes comes with the local socket that replaces it.
  kAccept,
  // With a socket that is about to connect to `address`. After a yes, the shim starts the connect
  // and sends kConnecting.
  kConnect,
  // `error` is what connect() gave. A yes comes with the local socket.
  kConnecting,
  // The program has the local socket now. Until this, the helper leaves the program's socket as it
  // is, so a shim that fails halfway leaves a working connection. It has no reply.
  kCommit,
  // With a local socket. The reply has its true addresses, and the error of its connect.
  kDescribe,
  // With a local socket whose connect has failed, and a new socket to give the same options.
  kRenew,
  // A yes means that the helper may die with this process, and may have bytes to deliver.
  kWillExit,
  // The reply comes once the peers have everything that was written to sockets that are closed.
  kDrain,
  // The process is about to install a seccomp filter under which it cannot call the helper.
  kSandboxed,
};

struct Request {
  Ask ask = Ask::kAttach;
  int descriptor = -1;  // The socket's number in the program, for `dts stat`.
  int error = 0;
  // Not bools, since the helper reads whatever bytes a program sends.
  int blocking = 0;
  int shared = 0;          // Another descriptor or process may refer to the socket.
  sockaddr_in6 address{};  // Or a sockaddr_in, here and below.
  std::uint32_t version = kVersion;
  Secret secret{};
};

// The addresses that a local socket has instead of the true ones, in host byte order.
struct Alias {
  std::uint32_t host = 0;  // Zero if it has the true ones.
  std::uint16_t local_port = 0;
  std::uint16_t peer_port = 0;
};

struct Reply {
  int yes = 0;
  int error = 0;
  sockaddr_in6 local{};
  sockaddr_in6 peer{};
  Alias alias{};
};

// IPv4 addresses are in their IPv6-mapped form.
struct Subnet {
  in6_addr address;
  unsigned prefix_bits;
};

struct Settings {
  pid_t launcher = 0;  // The process that started the helper.
  // As in a container or a service, whose other processes are killed when the main one ends.
  bool may_die_with_program = false;
  bool has_ipv6_subnet = false;
  std::uint32_t subnet_count = 0;
  std::array<Subnet, 256> subnets{};
};

// A local socket that cannot have its connection's true addresses has some in 127.100.0.0/16.
inline constexpr std::uint32_t kAliasNetwork = 0x7f640000;
inline constexpr std::uint32_t kAliasMask = 0xffff0000;
// An IPv4 stand-in connection comes from 127.101.0.1, and an IPv6 one from ::1.
inline constexpr std::uint32_t kStandInSource = 0x7f650001;

}  // namespace dts::preload::control
