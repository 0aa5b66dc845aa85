// Messages with descriptors, over a Unix socket.
#pragma once

#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/fd.h"

namespace dts {

inline constexpr std::size_t kPassedMax = 16;

bool send_with_descriptors(const Fd& socket, ByteView bytes, std::span<const int> descriptors);

// Returns what receive_packet() does, but the whole size of a message that was too long. It appends
// the descriptors that the process had room for.
long receive_with_descriptors(const Fd& socket, ByteSpan bytes, std::vector<Fd>& descriptors);

}  // namespace dts
