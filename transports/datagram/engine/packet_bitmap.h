// A bit for each packet of a window. It takes no memory until one is set.
#pragma once

#include <cstdint>
#include <vector>

#include "transports/datagram/engine/packet.h"

namespace dts::transport::datagram {

class PacketBitmap {
 public:
  static constexpr std::size_t kWords = kWindow / 64 + 1;

  bool test(Seq seq) const { return (word(seq / 64) >> seq % 64 & 1) != 0; }
  void set(Seq seq) {
    words_.resize(kWords);
    words_[seq / 64 % kWords] |= std::uint64_t{1} << seq % 64;
  }
  void clear(Seq seq) { words_[seq / 64 % kWords] &= ~(std::uint64_t{1} << seq % 64); }
  // The bits of the packets from 64 × `index` on.
  std::uint64_t word(Seq index) const { return words_.empty() ? 0 : words_[index % kWords]; }

 private:
  std::vector<std::uint64_t> words_;
};

}  // namespace dts::transport::datagram
