// What this process has learned about its peers, for the sake of its next connections.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "dts/cm/address_pairs.h"
#include "dts/config.h"

namespace dts::runtime {

// The other addresses at which a listener takes handshakes.
struct Alternates {
  struct Endpoint {
    std::string interface;
    AddressPair addresses;
  };

  std::uint64_t listener = 0;  // The token that tells this listener from others at those addresses.
  std::vector<Endpoint> endpoints;
};

// One cache for the process, which any thread may call. Its entries are only hints, so it drops
// those for which it has no room or no memory.
namespace peer_cache {

void remember(const Address& named, const Alternates& alternates);
Alternates alternates_of(const Address& named);

// Records whether `host` has just answered over `transport`.
void note_reachable(const Address& host, TransportKind transport, bool reachable, TimePoint now);
// Whether `host` has lately failed to answer over `transport`, or over any if none is given.
bool is_unreachable(const Address& host, std::optional<TransportKind> transport, TimePoint now);

// Whether the host behind `port` is holding a dial that its software has not read.
void note_paused(const Address& port, TimePoint now);
bool is_paused(const Address& port, TimePoint now);

}  // namespace peer_cache
}  // namespace dts::runtime
