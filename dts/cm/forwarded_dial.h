// A dial on its way from a shared port to the worker that will answer it.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "base/fd.h"
#include "base/fork.h"
#include "transports/transport.h"

namespace dts::runtime {

// An accepted TCP socket, and the connect request that has been read from it. Any thread may own
// it. No reactor watches the socket meanwhile, so this is what has a forked child close it.
class ForwardedDial {
 public:
  ForwardedDial(Fd socket, ByteView request, const Address& remote)
      : socket_(std::move(socket)), remote_(remote), request_size_(request.size()) {
    close_in_child(socket_.get(), true);
    std::ranges::copy(request, request_.begin());
  }
  ForwardedDial(ForwardedDial&&) noexcept = default;
  ~ForwardedDial() { take_socket(); }

  ByteView request() const { return ByteView(request_).first(request_size_); }
  const Address& remote() const { return remote_; }
  Fd take_socket() {
    if (socket_) close_in_child(socket_.get(), false);
    return std::move(socket_);
  }

 private:
  Fd socket_;
  Address remote_;
  std::array<std::byte, transport::kRequestBytesMax> request_{};
  std::size_t request_size_;
};

}  // namespace dts::runtime
