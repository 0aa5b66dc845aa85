// One turn of a connection on its active path.
#pragma once

#include <algorithm>
#include <cstddef>

#include "dts/core/frames.h"
#include "transports/link.h"

namespace dts::core {

// A turn ends after about one chunk of payload, so that a worker's other connections get theirs.
class SendQuantum {
 public:
  SendQuantum(transport::Link& link, const transport::LinkCaps& caps, std::size_t chunk_bytes)
      : link_(link), caps_(caps), chunk_bytes_(chunk_bytes) {}

  transport::Link& link() const { return link_; }
  bool direct() const { return caps_.direct; }
  std::size_t payload_bytes_max() const { return std::min(chunk_bytes_, caps_.payload_bytes_max); }

  template <typename Frame>
  [[nodiscard]] bool send(const Frame& frame, ByteView payload = {}) {
    if (!send_frame(link_, frame, payload)) return false;
    used_ = true;
    framed_bytes_ += payload.size();
    return true;
  }
  std::size_t transfer(bool is_put, const transport::Segment& local, transport::RemoteKey remote) {
    const std::size_t taken = is_put ? link_.put(local, remote) : link_.get(local, remote);
    used_ |= taken != 0;
    return taken;
  }

  bool exhausted() const { return framed_bytes_ >= chunk_bytes_; }
  bool used() const { return used_; }
  std::size_t framed_bytes() const { return framed_bytes_; }

 private:
  transport::Link& link_;
  const transport::LinkCaps& caps_;
  std::size_t chunk_bytes_;
  std::size_t framed_bytes_ = 0;
  bool used_ = false;
};

}  // namespace dts::core
