// Finds the largest packet that the route carries, by probes that no data depends on (RFC 8899).
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "base/time.h"
#include "transports/datagram/engine/packet.h"

namespace dts::transport::datagram {

// The size only grows. A DatagramLink owns it, on the worker's thread.
class MtuDiscovery {
 public:
  // `limit` is what the local interface takes.
  explicit MtuDiscovery(std::size_t limit)
      : limit_(static_cast<std::uint16_t>(std::min(limit, kPacketBytesMax))),
        size_(std::min<std::uint16_t>(limit_, kPacketBytesBase)) {}

  std::size_t size() const { return size_; }
  // Leaves room in each packet for bytes that are added later. No size here counts them.
  void reserve(std::size_t bytes) {
    reserved_ = static_cast<std::uint8_t>(bytes);
    limit_ -= reserved_;
    size_ -= reserved_;
  }
  std::size_t reserved() const { return reserved_; }

  // Call it when data waits that would fill a larger packet. It calls `probe` with each size to try
  // now.
  template <typename Probe>
  void on_need(TimePoint now, Duration timeout, Probe probe) {
    if (size_ == limit_ || now < next_at_) [[likely]]
      return;
    next_at_ = now + (++rounds_ % kRounds == 0 ? kRest : timeout);
    probe(limit_);
    for (const std::size_t usual : kUsualSizes) {
      const std::size_t size = usual - reserved_;
      if (size > size_ && size < limit_) probe(size);
    }
  }
  void on_arrived(std::size_t size) {
    size_ = static_cast<std::uint16_t>(std::clamp<std::size_t>(size, size_, limit_));
  }

 private:
  static constexpr std::uint8_t kRounds = 4;
  static constexpr Duration kRest = std::chrono::minutes(10);
  // What fits MTUs of 1400 and 1450 (tunnels), 1500, 4200 and 9000, over IPv6 and at 1500 IPv4.
  static constexpr std::array<std::uint16_t, 6> kUsualSizes = {1352, 1402, 1452, 1472, 4152, 8952};

  std::uint16_t limit_;
  std::uint16_t size_;
  std::uint8_t rounds_ = 0;
  std::uint8_t reserved_ = 0;
  TimePoint next_at_{};
};

}  // namespace dts::transport::datagram
