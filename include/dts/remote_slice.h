// A name for part of a peer's region.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "dts/error.h"
#include "dts/rights.h"

namespace dts {

// A plain value, valid on every path and every connection to the context that shared it. cut() only
// guards against mistakes, because a peer can edit a slice. What the target enforces is the bounds
// and rights of the whole region.
struct RemoteSlice {
  static constexpr std::size_t kEncodedBytes = 34;

  std::uint64_t region = 0;
  std::uint64_t token = 0;
  std::uint64_t offset = 0;  // From the start of the region.
  std::uint64_t size = 0;
  Rights rights = Rights::kNone;

  // The part that starts `from` bytes in, cut short at the end of this slice. An operation that
  // needs more than the result holds fails with kOutOfBounds.
  constexpr RemoteSlice cut(std::uint64_t from, std::uint64_t length = UINT64_MAX) const {
    const std::uint64_t start = from < size ? from : size;
    return {region, token, offset + start, length < size - start ? length : size - start, rights};
  }

  std::array<std::byte, kEncodedBytes> encode() const;
  static Result<RemoteSlice> decode(std::span<const std::byte> bytes);

  bool operator==(const RemoteSlice&) const = default;
};

}  // namespace dts
