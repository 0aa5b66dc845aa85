// The protocol between the block store and its clients. A connection carries one request at a time.
//
//   On connecting  The server sends the slice of a staging block, which only this client uses.
//   Put            The client writes the data to the staging block, and then sends the request.
//   Get            The client sends the request, and the server writes the data to `into`.
//
// Each request gets one reply: kOk, or text that says why the request failed.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "dts/dts.h"

namespace blockstore {

inline constexpr std::uint32_t kBlocksPerShard = 1024;
inline constexpr std::string_view kOk = "ok";

using Block = std::array<std::byte, 4096>;

enum class Verb : std::uint8_t { kPut = 1, kGet = 2 };

struct Request {
  // A request is encoded as the verb, the block's number in little-endian order, and the slice.
  static constexpr std::size_t kSliceAt = 5;
  using Bytes = std::array<std::byte, kSliceAt + dts::RemoteSlice::kEncodedBytes>;

  Verb verb{};
  std::uint32_t block = 0;  // Within the shard.
  dts::RemoteSlice into;

  Bytes encode() const {
    Bytes bytes{static_cast<std::byte>(verb)};
    for (int i = 0; i < 4; ++i) bytes[1 + i] = static_cast<std::byte>(block >> 8 * i);
    std::ranges::copy(into.encode(), bytes.begin() + kSliceAt);
    return bytes;
  }

  static dts::Result<Request> decode(std::span<const std::byte> bytes) {
    const auto bad = [](const char* why) { return dts::Error{dts::Errc::kInvalidArgument, why}; };
    if (bytes.size() != Bytes().size()) return bad("the request is too short");
    Request request{.verb = static_cast<Verb>(bytes[0])};
    if (request.verb != Verb::kPut && request.verb != Verb::kGet) return bad("unknown verb");
    for (int i = 0; i < 4; ++i) request.block |= static_cast<std::uint32_t>(bytes[1 + i]) << 8 * i;
    if (request.block >= kBlocksPerShard) return bad("no such block");
    if (request.verb == Verb::kPut) return request;
    const auto slice = dts::RemoteSlice::decode(bytes.subspan(kSliceAt));
    if (!slice) return slice.error();
    request.into = *slice;
    return request;
  }
};

}  // namespace blockstore
