// A session's state for one link.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/out_of_memory.h"
#include "base/time.h"
#include "dts/core/frames.h"
#include "policy/detector/failure_detector.h"
#include "transports/link.h"

namespace dts::core {

using policy::Cause;
using policy::PathIndex;

struct Rail;

// A path that is dialled again gets a new SessionLink, so a late report from the old link cannot be
// taken for one from the new. A LinkSet owns it, on its worker's thread. The Session derives from
// it the class that receives the link's reports.
struct SessionLink : transport::LinkHandler {
  enum class State : std::uint8_t { kUp, kFencing, kFenced };

  // Control frames that wait for room on the link. A newer one replaces the last of its type.
  struct PendingControl {
    std::optional<SwitchFrame> announce_switch;
    std::optional<SuspectFrame> suspect;
    std::optional<PingFrame> ping;
    std::optional<PongFrame> pong;
    std::optional<WishFrame> wish;
    std::optional<DrainFrame> drain;
    bool end = false;
    bool full_size = false;  // A test of the largest packet, ahead of either of the next two.
    std::optional<MarkFrame> mark;  // Behind the filler.
    bool marked = false;
    bool nudge = false;  // An empty frame, for the peer's host to acknowledge.
    std::size_t fill_bytes = 0;
    std::vector<std::vector<std::byte>> notes;  // About one per path.
  };

  SessionLink(PathIndex path, std::unique_ptr<transport::Link>&& link)
      : index(path), wire(std::move(link)), caps(wire->caps()) {
    wire->set_handler(*this);
  }
  virtual ~SessionLink() = default;

  // Returns whether nothing is left. In that case, with kByCaller, the caller must flush the link.
  enum class Flush : std::uint8_t { kNow, kByCaller };
  bool send_pending(TimePoint now, Flush flush = Flush::kNow);
  // A link cannot be fenced from inside its own report, so the session's next run does that.
  void mark_failed(Errc code, const char* why) {
    if (!failure) failure = error_with_fallback(code, why, "it failed");
  }

  PathIndex index;
  std::unique_ptr<transport::Link> wire;
  transport::LinkCaps caps;
  Rail* rail = nullptr;  // If the session stripes.
  State state = State::kUp;
  bool used = false;        // Named by an epoch, and not drained since.
  bool receiving = false;   // The peer's data may arrive on it.
  bool peer_ended = false;  // The peer's END has arrived.
  bool in_payload = false;  // The data plane took the header of the frame that is arriving.
  bool waits_for_room = false;
  PendingControl pending;
  TimePoint mark_sent_at{};
  std::uint64_t live_epoch = 0;  // In which it carries or carried data, unless it has drained.
  Seq ping_proves = 0;           // The pong shows that the writes up to this one are in place.
  WaitLimit fence_limit;
  std::optional<Error> failure;  // Why the next run must fence it.
};

}  // namespace dts::core
