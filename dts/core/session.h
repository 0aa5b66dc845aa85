// A connection's links, epochs and switches. No I/O, thread or clock: paths and `now` are given.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/time.h"
#include "dts/condition.h"
#include "dts/core/data_plane.h"
#include "dts/core/session_link.h"
#include "policy/cause.h"
#include "policy/detector/failure_detector.h"
#include "policy/selector/path_selector.h"

namespace dts::core {

using policy::Cause;
using policy::PathIndex;

// Calls come from inside the session, so they must not call back into it, but to read.
class SessionOwner {
 public:
  // Call run() soon, after the paths have been polled.
  virtual void wake() = 0;
  virtual void on_link_down(PathIndex path, const Error& why) = 0;
  // Data flows on `path`, at the start or after a switch.
  virtual void on_running(PathIndex path, Cause cause) = 0;
  // What the peer's owner gave to send_note(). It is untrusted.
  virtual void on_note(std::vector<std::byte> /*note*/) {}

 protected:
  ~SessionOwner() = default;
};

class Session {
 public:
  enum class Phase : std::uint8_t {
    kHandshake,  // The peer is not known yet.
    kWaiting,    // No link is active.
    kSwitching,  // An epoch names a link, and waits for fences and for the peer's RESUME.
    kRunning,
    kEnding,  // Every link is being fenced.
    kEnded,   // Only messages that had arrived are left.
    kClosed,
  };

  struct Setup {
    Settings settings;
    policy::DetectorSettings detector;
    bool leads = false;              // The leader alone picks epochs and paths.
    std::uint64_t connected_id = 0;  // For the kConnected event.
    policy::HoldDown hold_down;
    std::uint64_t seed = 0;  // For jitter.
  };

  // The steps of the latest switch, as this end saw them.
  struct Timeline {
    TimePoint heard_at;  // The old path's last sign of life.
    TimePoint left_at;
    TimePoint fenced_at;
  };

  // The owner keeps `now` up to date.
  Session(const Setup& setup, SessionOwner& owner, RegionLookup& regions, EventWriter events,
          const TimePoint& now);
  ~Session();

  // After the handshake. Links may then join, and the leader starts on one of them.
  // Each path's commons must outlive the session.
  void on_handshake(const Limits& peer, std::span<policy::SharedPathState* const> paths);
  // Replaces any earlier link of that path.
  // If memory runs out, the caller keeps `connection`.
  void join(PathIndex path, std::unique_ptr<transport::Link>&& connection);
  // Lets `change` put a decorator around the path of a link that is up, or take one off.
  template <typename Change>
  void wrap_link(PathIndex path, Change change) {
    SessionLink& link = *links_[path];
    change(link.wire, static_cast<transport::LinkHandler&>(link));
    link.caps = link.wire->caps();
    express_ = nullptr;
  }
  void start(PathIndex path);
  // The leader's planned switch, which drains the old path and keeps it. False if it cannot begin.
  bool move_to(PathIndex path, Cause cause);
  // The peer answered outside every link, so links that stay silent are at fault.
  void on_peer_alive();
  // Whether the peer's host holds a question outside every link, which its software has not read.
  void on_host_checked(bool answers) {
    detector_->on_host_checked(std::nullopt, now_, answers);
    schedule_check();
  }
  // A region is gone, to which the peer was given a key. It hears of that before any later message.
  void on_revoked(std::uint64_t region);
  // Another connection has found this path dead, so probe it now.
  void check(PathIndex path);
  // From either end. The later wish holds.
  void set_preference(const policy::PathPreference& preference);
  // Best effort, and at most kNoteBytesMax.
  void send_note(ByteView note);

  Result<std::size_t> post(std::span<const Operation> operations) {
    const std::size_t taken = try_express(operations);
    return taken == operations.size() ? taken : post_rest(operations, taken);
  }
  // The two halves of that. The first pins no region.
  std::size_t try_express(std::span<const Operation> operations) {
    if (express_ == nullptr) return 0;
    return operations.size() == 1 ? post_express(operations[0]) : post_express(operations);
  }
  Result<std::size_t> post_rest(std::span<const Operation> operations, std::size_t taken);
  // With the short cut shut, a run() follows every completion and every frame.
  void shut_express(bool shut) {
    express_shut_ = shut;
    express_ = nullptr;
  }
  // Nothing more will be posted but a close, so messages stop waiting for the peer's application.
  void begin_closing();
  // For an application that has gone: its buffers are free when this returns, which may block. Its
  // operations and receives may get no event. What needs no buffer is still delivered.
  void release_buffers();
  // As in ReplayQueue. Once the session has ended, those that it left so.
  std::size_t count_unconfirmed() const {
    return phase_ >= Phase::kEnded ? left_unconfirmed_ : data_plane_.queue().count_unconfirmed();
  }
  // Whether the peer is paused, and its host holds all that this end will send.
  bool is_left_with_host() const;
  // As end(), but with a goodbye only behind the frames on the active link, not ahead of them.
  void end_in_order(const Error& why);
  // Ends the session without the peer. kAborted also drops the messages that were not received.
  void end(const Error& why);
  // Ends it with kExhausted, when an allocation has failed halfway through some change. Posts,
  // run() and the links' sinks do this themselves; the other calls may throw std::bad_alloc.
  void fail_out_of_memory();

  // Acts on what the paths have reported. Also call it at deadline(). Returns false when
  // nothing but data has moved.
  bool run();
  TimePoint deadline() const {
    return phase_ == Phase::kRunning ? std::min(deadline_, data_plane_.deadline()) : deadline_;
  }

  Phase phase() const { return phase_; }
  bool suspended() const { return suspended_; }
  bool closing() const { return data_plane_.closing(); }
  bool can_close_without_buffers() const { return closing() && !data_plane_.holds_buffers(); }
  bool peer_closed() const { return data_plane_.peer_closed(); }
  bool waits_for_large_receive() const { return data_plane_.waits_for_large_receive(); }
  // A refused access has ended this path's link, and traffic waits for it to be dialled again.
  bool awaits_redial(PathIndex path) const { return now_ < redial_until_ && path == redial_path_; }
  bool ending() const { return phase_ >= Phase::kEnding; }
  const Error& error() const { return error_; }
  std::uint64_t epoch() const { return epoch_; }
  const Timeline& timeline() const { return timeline_; }
  std::size_t path_count() const { return links_.size(); }
  bool has_link(PathIndex path) const { return links_[path] != nullptr; }
  std::size_t links_fencing() const { return fencing_.size(); }
  const SessionLink* active() const { return active_; }
  const policy::FailureDetector& detector() const { return *detector_; }
  const SessionLink* link(PathIndex path) const { return links_[path].get(); }
  // Whether the path has a link that is not active, and on which the peer answers.
  bool has_ready_standby(PathIndex path) const;
  bool congested() const { return selector_ && selector_->congested(); }
  Condition condition() const;
  double bytes_per_s() const { return selector_ ? selector_->bytes_per_s(now_) : 0; }
  Counters counters() const { return data_plane_.counters(); }
  // Payload either way, with the peer's direct transfers, as far as its pings have told of them.
  std::uint64_t bytes_moved() const { return data_plane_.bytes_moved() + peer_direct_bytes_; }
  // Work of this end's waits on the path or on the peer's library.
  bool waiting() const { return data_plane_.busy() && !data_plane_.waits_for_receiver(); }
  bool peer_busy() const { return now_ < peer_busy_until_; }

 private:
  friend struct SessionLink;

  // express.cc: the short cut.
  std::size_t post_express(const Operation& operation);
  std::size_t post_express(std::span<const Operation> operations);
  inline std::size_t post_runs(std::span<const Operation> operations);
  std::size_t settle_failed_run(std::span<const Operation> taken, Seq end_before);

  // session.cc: the healthy path, and what links report.
  void pump();
  void wake();
  void on_direct_done(SessionLink& link, std::size_t count);
  void schedule_check();
  void on_frame(SessionLink& link, ByteView header, std::size_t payload_size);
  void on_protocol_error(ProtocolError violation);
  void stop_receiving();
  void note_busy();

  // supervise.cc: health, the life of links, and the end.
  void supervise();
  void assess();
  void apply(const policy::DetectorActions& actions, const PingFrame& ping);
  void shrink_at_rest();
  void set_suspended(bool suspended);
  void ask_host(SessionLink& link);
  void reap();
  void fence(SessionLink& link, transport::Link::FenceWhen when);
  void drop(SessionLink& link, const Error& why);
  void say_goodbye();
  void finish();

  // steer.cc: planned switches.
  void steer(const policy::Load& load, std::uint64_t nic_congestion_events);
  ProtocolError on_ping(SessionLink& link, const PingFrame& frame);
  ProtocolError on_wish(const WishFrame& frame);

  // switch.cc: the switch protocol.
  ProtocolError on_control(SessionLink& link, ByteView header);
  ProtocolError on_suspect(SessionLink& link, const SuspectFrame& frame);
  ProtocolError on_switch(SessionLink& link, const SwitchFrame& frame);
  ProtocolError on_resume(SessionLink& link, const ResumeFrame& frame);
  ProtocolError on_bye(const ByeFrame& frame);
  void leave_active(PathIndex prefer, Cause cause);
  void note_leaving();
  void lead(SessionLink& link, Cause cause, bool planned);
  void enter_epoch(std::uint64_t epoch, SessionLink& link, Cause cause, bool planned);
  void drain();
  void send_resume();
  ProtocolError go_live();
  SessionLink* clean_link(PathIndex path) const;

  SessionOwner& owner_;
  EventWriter events_;
  const TimePoint& now_;
  Setup setup_;
  DataPlane data_plane_;
  std::optional<policy::FailureDetector> detector_;
  std::optional<policy::PathSelector> selector_;
  WishFrame preference_{};  // The follower's latest.
  std::uint64_t peer_direct_bytes_ = 0;
  TimePoint peer_busy_until_{};

  std::vector<std::unique_ptr<SessionLink>> links_;  // By path; null while it is down.
  std::vector<std::unique_ptr<SessionLink>> fencing_;
  SessionLink* active_ = nullptr;
  SessionLink* express_ = nullptr;  // The active link, while pump() would have nothing to do on it.
  SessionLink* draining_ = nullptr;
  SessionLink* last_data_link_ =
      nullptr;  // The last link that carried this end's data, until it is fenced.

  Phase phase_ = Phase::kHandshake;
  std::uint64_t epoch_ = 0;
  Cause cause_ = Cause::kStart;  // Of this switch, or of the next one once the active link is lost.
  enum class OwnResume : std::uint8_t { kFencing, kSendingResults, kSent } own_resume_{};
  std::optional<ResumeFrame> peer_resume_;
  std::uint64_t live_epoch_ = 0;   // The latest in which data flowed.
  std::uint64_t lossy_epoch_ = 0;  // As in ResumeFrame.
  PathIndex live_path_ = 0;
  PathIndex redial_path_ = 0;
  TimePoint redial_until_{};
  bool access_error_ = false;  // The carrier ended on one, and the peer has yet to learn it.
  TimePoint drain_until_ = kNever;
  Timeline timeline_;

  TimePoint deadline_ = kNever;
  TimePoint busy_since_ = kNever;
  TimePoint shrink_at_ = kNever;
  std::uint64_t usage_seen_ = 0;
  std::uint64_t usage_shrunk_ = 0;
  bool needs_attention_ = false;  // Something besides data has happened.
  bool watching_load_ = false;    // The deadline allows for work being out.
  bool load_began_ = false;       // While it was not watching, since it last looked.
  bool express_shut_ = false;
  bool connected_ = false;
  bool suspended_ = false;
  enum class Goodbye : std::uint8_t { kNone, kOwed, kOwedInOrder, kHeard } goodbye_{};
  bool keep_messages_ = true;  // Those that had arrived can be received after the end.
  std::uint32_t left_unconfirmed_ = 0;
  Error error_;
};

}  // namespace dts::core
