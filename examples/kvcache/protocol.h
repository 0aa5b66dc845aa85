// Requests and replies are messages, and the pages move by one-sided writes and reads.
//
//   "put KEY"     The reply is the slice of the key's entry, which is hidden until its commit.
//   "commit KEY"  No reply.
//   "get KEY"     The reply is the slice.
//
// An empty reply means that the cache is full, or has no such entry. Only one client at a time may
// put a key, and nobody may read it meanwhile.
#pragma once

#include <cstddef>

namespace kvcache {

inline constexpr std::size_t kPageBytes = 16 << 10;
inline constexpr std::size_t kPagesPerLayer = 16;
inline constexpr std::size_t kLayerBytes = kPagesPerLayer * kPageBytes;
inline constexpr std::size_t kLayers = 8;
inline constexpr std::size_t kEntryBytes = kLayers * kLayerBytes;

}  // namespace kvcache
