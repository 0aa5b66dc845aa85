// One connection over one path, and its part in the switch protocol.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "dts/core/frames.h"
#include "policy/detector/failure_detector.h"
#include "transports/link.h"

namespace dts::core {

class Session;

// A path that is dialled again is a new link, so news from an older one cannot be taken for it.
// Its handler functions, which only pass the news to the session, are in session.cc and express.cc.
struct SessionLink final : transport::LinkHandler {
  enum class State : std::uint8_t { kUp, kFencing, kFenced };

  // Control frames that wait for room on the path. A newer one replaces the last.
  struct PendingControl {
    std::optional<SwitchFrame> announce_switch;
    std::optional<SuspectFrame> suspect;
    std::optional<PingFrame> ping;
    std::optional<PongFrame> pong;
    std::optional<WishFrame> preference;
    bool end = false;
    bool full_size = false;  // A test of the largest packet, ahead of either of the next two.
    std::optional<MarkFrame> mark;  // Behind the filler.
    bool marked = false;
    bool nudge = false;  // An empty frame, for the peer's host to acknowledge.
    std::size_t fill_bytes = 0;
    std::vector<std::vector<std::byte>> notes;  // About one per path.
  };

  SessionLink(Session& owner, policy::PathIndex place, std::unique_ptr<transport::Link> connection)
      : session(owner), index(place), wire(std::move(connection)), caps(wire->caps()) {
    wire->set_handler(*this);
  }

  // Returns whether nothing is left.
  bool send_pending(TimePoint now);

  std::size_t take_frames(ByteView stream) override;
  void on_header(ByteView header, std::size_t payload_size) override;
  ByteSpan receive_buffer(std::size_t offset) override;
  void on_payload() override;
  void on_direct_done(std::size_t count) override;
  void on_probe_answered() override;
  void on_writable() override;
  void on_failed(const Error& error) override;
  void on_fenced() override;

  Session& session;
  policy::PathIndex index;
  std::unique_ptr<transport::Link> wire;
  transport::LinkCaps caps;
  State state = State::kUp;
  bool used = false;            // Named by an epoch, and not drained since.
  bool receiving = false;       // The peer's data may arrive on it.
  bool peer_ended = false;      // The peer's END has arrived.
  bool in_payload = false;      // The exchange took the header of the frame that is arriving.
  std::vector<std::byte> note;  // The one that is arriving, if any.
  PendingControl pending;
  TimePoint mark_sent_at{};
  std::uint64_t live_epoch = 0;  // In which it carries or carried data, unless it has drained.
  Seq ping_proves = 0;           // The pong shows that the writes up to this one are in place.
  WaitLimit fence_limit;
  bool waits_for_room = false;
  std::optional<Error> failure;  // Why the next run must fence it.
};

}  // namespace dts::core
