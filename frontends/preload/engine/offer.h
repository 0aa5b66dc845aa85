// The two proofs by which the ends of a TCP connection find each other outside its stream.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "dts/address.h"
#include "dts/context/secrets.h"

namespace dts::preload {

struct Tuple {
  Address connecting;
  Address accepting;
};

// The accepting end's datagram: dial me at `port`, and claim this socket by `nonce`.
struct Offer {
  using Nonce = std::array<std::uint64_t, 2>;
  static constexpr std::size_t kBytes = 55;

  std::vector<std::byte> encode(const runtime::Key& key, const Tuple& tuple) const;
  // Nothing, unless a holder of the key made it for this very connection.
  static std::optional<Offer> decode(ByteView bytes, const runtime::Key& key, const Tuple& tuple);

  // The connecting end's first message over dts.
  std::vector<std::byte> claim(const runtime::Key& key, const Tuple& tuple) const;
  // Says only which offer's claim() to compare it with.
  static std::optional<Nonce> nonce_of_claim(ByteView bytes);

  Nonce nonce{};
  std::uint16_t port = 0;
};

}  // namespace dts::preload
