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

// Where else a listener can be met.
struct Alternates {
  struct Endpoint {
    std::string interface;
    AddressPair addresses;
  };

  std::uint64_t listener = 0;  // Its token, which tells it from any other at those addresses.
  std::vector<Endpoint> endpoints;
};

// Thread-safe. It is only ever a hint, so it forgets what it has no room or no memory for.
namespace peer_cache {

void remember(const Address& named, const Alternates& alternates);
Alternates alternates_of(const Address& named);

// Whether `host` has lately failed to answer over `transport`.
void note_reachable(const Address& host, TransportKind transport, bool reachable, TimePoint now);
// With no transport, whether it has over any.
bool is_unreachable(const Address& host, std::optional<TransportKind> transport, TimePoint now);

// Whether the host behind `port` is holding a dial that its software has not read.
void note_paused(const Address& port, TimePoint now);
bool is_paused(const Address& port, TimePoint now);

}  // namespace peer_cache
}  // namespace dts::runtime
