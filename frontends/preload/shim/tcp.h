// What the shim asks of a kernel TCP socket.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>

#include "frontends/preload/engine_api.h"
#include "frontends/preload/stream/borrowed_stream.h"

namespace dts::preload {

// What the program has chosen, and still sees while the shim sets otherwise.
struct Options {
  linger lingers{};
  int keeps_alive = 0;
  bool blocks = true;
  Duration read_timeout = kForever;
  Duration write_timeout = kForever;

  void read_blocking_mode(int fd);  // The last three.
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
// The same for what a socket may have inherited from its listener.
bool needs_kernel(int fd);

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
