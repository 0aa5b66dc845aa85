// Moves a session's data from one link to another: SUSPECT, SWITCH, END and RESUME.
#pragma once

#include <cstdint>
#include <optional>

#include "dts/core/data_plane.h"
#include "dts/core/link_set.h"

namespace dts::core {

// One end's state machine for the switch that docs/protocol.md describes. Each choice of a link is
// an epoch, and only the leader makes one. A Session owns this, on its worker's thread.
//
// The on_ functions run inside a link's report, so they send nothing and fence nothing. The
// session's next run fences the links that they have marked as failed, and calls drain() and
// send_resume().
class SwitchProtocol {
 public:
  enum class State : std::uint8_t {
    kWaiting,         // No link is active.
    kFencing,         // An epoch names a link, and the links of earlier epochs may still deliver.
    kSendingResults,  // They cannot. The kept results and this end's RESUME wait for room.
    kAwaitingResume,  // This end's RESUME has left, and the peer's has not come.
    kRunning,
    kStopped,  // The session is ending.
  };

  // The steps of the latest switch, as this end saw them.
  struct Timeline {
    TimePoint heard_at;  // The old link's last sign of life.
    TimePoint left_at;
    TimePoint fenced_at;
    TimePoint waiting_since;  // When work began to wait on the old link in vain, or else `left_at`.
  };

  class Owner {
   public:
    virtual TimePoint waiting_since() const = 0;  // As in PathMonitor.
    // How long the path has given no sign of life, and how long it may before it counts as dead.
    virtual Duration silence(PathIndex path) const = 0;
    virtual Duration detection_timeout() const = 0;
    // A new epoch names `path`.
    virtual void on_epoch(PathIndex path) = 0;
    // Data flows on the active link. `moved` is false if a refused access left it on the same path.
    virtual void on_resumed(Cause cause, bool moved) = 0;
    // The peer's device failed, and a write that has completed here may not be in its memory.
    virtual void on_writes_lost() = 0;

   protected:
    ~Owner() = default;
  };

  SwitchProtocol(Owner& owner, bool leads, LinkSet& links, DataPlane& data_plane,
                 const TimePoint& now)
      : owner_(owner), leads_(leads), links_(links), data_plane_(data_plane), now_(now) {}

  // The leader's first epoch.
  void start(PathIndex path);
  // The leader's planned switch, which drains the old link and keeps it. False if it cannot begin.
  bool move_to(PathIndex path, Cause cause);
  // The active link is dead or gone. The leader switches, to `prefer` if it can; a follower asks.
  void fail_over(PathIndex prefer);
  // The session is ending, and will fence every link.
  void stop() {
    state_ = State::kStopped;
    stop_draining();
  }

  ProtocolError on_suspect(SessionLink& link, const SuspectFrame& frame);
  ProtocolError on_switch(SessionLink& link, const SwitchFrame& frame);
  ProtocolError on_resume(SessionLink& link, const ResumeFrame& frame);

  // A link has reported a failure.
  void on_failed(const SessionLink& link, Errc code);
  // A link is about to be fenced.
  void on_dropped(const SessionLink& link, Errc code);
  // Its fence has finished.
  void on_fenced(const SessionLink& link);

  // Returns the link of a planned switch that has not drained in time, and must be dropped.
  SessionLink* drain();
  ProtocolError send_resume();
  TimePoint deadline() const { return drain_until_; }

  State state() const { return state_; }
  bool running() const { return state_ == State::kRunning; }
  bool switching() const { return state_ > State::kWaiting && state_ < State::kRunning; }
  std::uint64_t epoch() const { return epoch_; }
  const Timeline& timeline() const { return timeline_; }
  // After a refused access has ended the only link, or one that is quick to dial, traffic waits
  // until this time for the new link, which comes sooner than a switch and a failback would.
  TimePoint redial_until() const { return redial_until_; }
  bool awaits_redial(PathIndex path) const { return now_ < redial_until_ && path == redial_path_; }

 private:
  void note_leaving();
  void lead(SessionLink& link, Cause cause, bool planned);
  void enter_epoch(std::uint64_t epoch, SessionLink& link, Cause cause, bool planned);
  void stop_draining();
  ProtocolError resume_if_agreed();

  Owner& owner_;
  bool leads_;
  State state_ = State::kWaiting;
  LinkSet& links_;
  DataPlane& data_plane_;
  const TimePoint& now_;

  std::uint64_t epoch_ = 0;
  Cause cause_ = Cause::kStart;  // Of this switch, or of the next one once the active link is lost.
  std::optional<ResumeFrame> peer_resume_;
  Timeline timeline_;
  std::uint64_t live_epoch_ = 0;  // The latest in which data flowed, and on which path.
  PathIndex live_path_ = 0;
  std::uint64_t lossy_epoch_ = 0;  // As in ResumeFrame.

  SessionLink* draining_ = nullptr;
  TimePoint drain_until_ = kNever;

  bool access_error_ = false;  // One has ended the last data link, and the peer has yet to hear.
  PathIndex redial_path_ = 0;
  TimePoint redial_until_{};
};

}  // namespace dts::core
