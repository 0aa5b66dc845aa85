// A UDP socket for invites and answers, over both IP versions.
#pragma once

#include <array>
#include <optional>

#include "base/fd.h"
#include "frontends/preload/helper/loop.h"
#include "frontends/preload/stream/discovery.h"

namespace dts::preload {

class DatagramSocket {
 public:
  struct Datagram {
    ByteView bytes;  // Good until the next call.
    Address address;
  };

  // `task` is scheduled while there is something to receive.
  DatagramSocket(Loop& loop, Task& task);

  bool is_open() const { return static_cast<bool>(socket_); }
  // On every address. Port 0 picks a free one, and also makes the socket collect refusals.
  bool open(std::uint16_t port);
  void close() {
    watch_.stop();
    socket_.reset();
  }

  void send(ByteView bytes, const Address& to);
  std::optional<Datagram> receive();
  // A datagram that this socket sent, with its destination, at whose port nothing listens.
  std::optional<Datagram> receive_refusal();

 private:
  Fd socket_;
  int family_ = AF_INET6;
  Watch watch_;
  std::array<std::byte, kDatagramBytesMax> buffer_{};
};

}  // namespace dts::preload
