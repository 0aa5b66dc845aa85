// One connection over one path, and its part in the switch protocol.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "dts/core/frames.h"
#include "policy/detector/health.h"
#include "transports/path.h"

namespace dts::core {

class Session;

// A path that is dialled again is a new link, so news from an older one cannot be taken for it.
// Its sink functions, which only pass the news to the session, are in session.cc and express.cc.
struct Link final : transport::PathSink {
  enum class State : std::uint8_t { kUp, kFencing, kFenced };

  // Control frames that wait for room on the path. A newer one replaces the last.
  struct Due {
    std::optional<SwitchFrame> announce_switch;
    std::optional<SuspectFrame> suspect;
    std::optional<PingFrame> ping;
    std::optional<PongFrame> pong;
    std::optional<WishFrame> wish;
    bool end = false;
    bool full_size = false;  // A test of the largest packet, ahead of either of the next two.
    std::optional<MarkFrame> mark;  // Behind the filler.
    bool marked = false;
    bool nudge = false;  // An empty frame, for the peer's host to acknowledge.
    std::size_t fill_bytes = 0;
    std::vector<std::vector<std::byte>> notes;  // About one per path.
  };

  Link(Session& owner, policy::PathIndex place, std::unique_ptr<transport::Path> connection)
      : session(owner), index(place), path(std::move(connection)), traits(path->traits()) {
    path->set_sink(*this);
  }

  // Returns whether nothing is left.
  bool send_due(TimePoint now);

  std::size_t take_frames(ByteView stream) override;
  void on_header(ByteView header, std::size_t payload_size) override;
  ByteSpan landing(std::size_t offset) override;
  void on_payload() override;
  void on_direct_done(std::size_t count) override;
  void on_probe_answered() override;
  void on_writable() override;
  void on_failed(const Error& error) override;
  void on_fenced() override;

  Session& session;
  policy::PathIndex index;
  std::unique_ptr<transport::Path> path;
  transport::PathTraits traits;
  State state = State::kUp;
  bool used = false;            // Named by an epoch, and not drained since.
  bool receiving = false;       // The peer's data may arrive on it.
  bool peer_ended = false;      // The peer's END has arrived.
  bool in_payload = false;      // The exchange took the header of the frame that is arriving.
  std::vector<std::byte> note;  // The one that is arriving, if any.
  Due due;
  TimePoint mark_sent_at{};
  std::uint64_t live_epoch = 0;  // In which it carries or carried data, unless it has drained.
  Seq ping_proves = 0;           // The pong shows that the writes up to this one are in place.
  WaitLimit fence_limit;
  bool waits_for_room = false;
  std::optional<Error> doomed;  // Why the next run must fence it.
};

}  // namespace dts::core
