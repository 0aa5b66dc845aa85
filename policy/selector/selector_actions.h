// What the path selector asks a connection to do.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <type_traits>

#include "base/time.h"
#include "policy/cause.h"
#include "policy/path_index.h"

namespace dts::policy {

struct SelectorActions {
  struct Move {
    PathIndex to;
    Cause cause;
  };

  std::optional<Move> move;
  // By path: start a round, which is this many bytes of filler and then a MARK for the peer to
  // answer.
  std::array<std::optional<std::size_t>, PathSet().size()> rounds;
  PathSet full_size;   // The rounds on these paths must use the largest packets.
  PathSet redial;      // Replace these paths' links. A new link may hash to a better ECMP route.
  bool pause = false;  // Issue no new operation until the next tick.
  TimePoint next = kNever;  // When to tick again, if nothing else happens.
};
static_assert(std::is_trivially_destructible_v<SelectorActions>,
              "a tick must not allocate, because a failed allocation would end the connection");

}  // namespace dts::policy
