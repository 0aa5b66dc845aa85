// The offer and the claim: the two authenticated messages with which the ends of a TCP connection
// find each other without touching its stream.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "dts/address.h"
#include "dts/context/secrets.h"

namespace dts::preload {

// The addresses and ports that identify a TCP connection.
struct Tuple {
  Address connecting;
  Address accepting;
};

// The UDP datagram that the accepting end sends. It invites the connecting end to make a dts
// connection to `port`, and to name the socket by `nonce`.
struct Offer {
  using Nonce = std::array<std::uint64_t, 2>;
  static constexpr std::size_t kBytes = 55;

  std::vector<std::byte> encode(const runtime::Key& key, const Tuple& tuple) const;
  // Returns nothing unless a holder of the key made the offer for this TCP connection.
  static std::optional<Offer> decode(ByteView bytes, const runtime::Key& key, const Tuple& tuple);

  // The claim: the connecting end's first message over dts, which proves that it got this offer.
  std::vector<std::byte> claim(const runtime::Key& key, const Tuple& tuple) const;
  // Does not authenticate the claim. It only tells the caller which offer's claim() to compare
  // with.
  static std::optional<Nonce> nonce_of_claim(ByteView bytes);

  Nonce nonce{};
  std::uint16_t port = 0;
};

}  // namespace dts::preload
