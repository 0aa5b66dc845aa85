// A TCP relay on loopback that can fall silent, as a dead link does.
#pragma once

#include <functional>
#include <list>
#include <vector>

#include "base/fd.h"
#include "dts/address.h"

namespace dts::test {

// Blocking, and connected before it returns.
Fd connect_socket(const Address& address);
// Sets the port in `address` if it was 0.
Fd listen_socket(Address& address);

class Relay {
 public:
  explicit Relay(const Address& target);

  const Address& address() const { return address_; }
  void poll();

  // Passes this many more bytes in all, then nothing, ever, on the connections that it has or
  // takes. Its kernel stops acknowledging too, or the peer would only seem paused.
  void silence_after(std::size_t bytes);
  bool silent() const { return allowance_ == 0; }
  // New connections work. The silenced ones stay silent.
  void heal();
  // Adds bytes to what the first connection's target reads.
  void inject(const std::vector<std::byte>& bytes);
  // Sees each run of bytes on its way, and may change it.
  std::function<void(std::vector<std::byte>& bytes, bool to_target)> tap;

 private:
  struct Side {
    Fd socket;
    std::vector<std::byte> unsent;  // For this side's socket.
  };
  struct Pair {
    Side near, far;
  };

  void deafen_if_silent();
  bool forward(Side& from, Side& to, bool to_target);

  Address target_;
  Address address_;
  Fd listener_;
  std::list<Pair> pairs_;
  std::list<Pair> silenced_;
  std::size_t allowance_ = SIZE_MAX;
};

}  // namespace dts::test
