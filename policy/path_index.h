// How the policies refer to a connection's paths.
#pragma once

#include <bitset>
#include <cstddef>

namespace dts::policy {

// A path's place in the connection's order of preference. Zero is the most preferred.
using PathIndex = std::size_t;
using PathSet = std::bitset<8>;

}  // namespace dts::policy
