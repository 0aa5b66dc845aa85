// Queries and operations on a kernel TCP socket.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>

#include "frontends/preload/engine_api.h"
#include "frontends/preload/stream/borrowed_stream.h"

namespace dts::preload {

// The socket options as the program set them. While a socket is borrowed the shim overrides
// SO_LINGER and SO_KEEPALIVE, and getsockopt() answers from here.
struct Options {
  linger lingers{};
  int keeps_alive = 0;
  bool blocks = true;
  Duration read_timeout = kForever;
  Duration write_timeout = kForever;

  void read_blocking_mode(int fd);  // Reads `blocks` and the two timeouts from the kernel.
};

struct Offsets {
  std::uint64_t read;
  std::uint64_t written;
};

// Nothing, unless it is a connected TCP socket.
std::optional<Endpoints> endpoints_of(int fd, bool connected_here);
// How much has been read and written, by any process. Nothing once either end has shut down.
std::optional<Offsets> offsets_of(int fd, bool connected_here);
// Whether setting this option changes reads or writes in a way that only the kernel can serve.
bool needs_kernel(int level, int name);
// Whether the socket already has such an option, as one inherited from its listener.
bool needs_kernel(int fd);

// The real KernelSocket. It is a short-lived view, made for the calling thread's descriptor, and
// owns nothing. None of its calls blocks, so they are safe under the lock.
class TcpSocket final : public KernelSocket {
 public:
  TcpSocket(int fd, bool connected_here, const Options& options)
      : fd_(fd), connected_here_(connected_here), options_(options) {}

  void set_reset_on_close(bool enabled) override;
  std::optional<std::uint64_t> written() override;
  std::size_t unread() override;
  std::optional<std::size_t> write(ByteView bytes) override;
  void shut_down(bool reading, bool writing) override;
  void reset() override;

 private:
  int fd_;
  bool connected_here_;
  const Options& options_;
};

}  // namespace dts::preload
