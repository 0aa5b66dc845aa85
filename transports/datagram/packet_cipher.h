// Encryption for a datagram link.
#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <vector>

#include "transports/cipher.h"
#include "transports/datagram/engine/packet.h"

namespace dts::transport::datagram {

// Seals each packet by itself, under a number of its own: a packet that is sent again gets a new
// one. The envelope stays readable, and is authenticated. Its link owns it.
class PacketCipher {
 public:
  static constexpr std::size_t kOverheadBytes = sizeof(std::uint64_t) + Cipher::kTagBytes;

  // Where the results lie until the next call of the same kind. A worker's links share it.
  struct Scratch {
    std::vector<std::byte> sealed;
    std::vector<std::byte> opened;
    std::array<Packet, kBurstPacketsMax> packets;
  };

  PacketCipher(const LinkSecrets& secrets, Scratch& scratch);

  // The sealed packets must fit one burst.
  std::span<const Packet> seal(std::span<const Packet> packets);
  // `rest` is what follows the envelope. Empty if the packet is forged, or has been seen before.
  std::optional<ByteView> open(Type type, LinkId id, ByteView rest);

 private:
  // A packet that more than this many have overtaken counts as seen, and is sent again.
  static constexpr std::size_t kReplayWindow = 8192;
  static_assert(kReplayWindow >= 2 * kWindow);

  bool was_seen(std::uint64_t number) const;
  void note_seen(std::uint64_t number);

  Scratch& scratch_;
  Cipher sealer_;
  Cipher opener_;
  std::uint64_t sent_ = 0;
  std::uint64_t seen_end_ = 0;  // One more than the highest number seen.
  std::bitset<kReplayWindow> seen_;
};

}  // namespace dts::transport::datagram
