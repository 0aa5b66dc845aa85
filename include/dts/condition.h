// What, if anything, holds a connection up.
#pragma once

#include <cstdint>
#include <string_view>

namespace dts {

// A dead path is not a condition. It leads to a switch, and the switch's reason names it.
enum class Condition : std::uint8_t {
  kHealthy,
  kCongestedPath,  // Delay is up and goodput down, and no other path has promised better yet.
  kSlowReceiver,   // The path works, but the peer's application is not taking its messages.
  kPausedPeer,     // The peer's host answers, but its worker does not.
  kUnreachable,    // Nothing answers.
  kDeadPeer,       // The connection has ended, because the peer died, restarted or aborted.
};

// A few lower-case words, such as "slow receiver".
std::string_view to_string(Condition condition);

}  // namespace dts
