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
#include "dts/core/exchange.h"
#include "dts/core/link.h"
#include "policy/cause.h"
#include "policy/detector/health.h"
#include "policy/selector/steering.h"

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
    kMeeting,    // The peer is not known yet.
    kWaiting,    // No link is active.
    kSwitching,  // An epoch names a link, and waits for fences and for the peer's RESUME.
    kRunning,
    kEnding,  // Every link is being fenced.
    kEnded,   // Only messages that had arrived are left.
    kClosed,
  };

  struct Setup {
    Settings settings;
    policy::HealthSettings health;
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
  Session(const Setup& setup, SessionOwner& owner, Regions& regions, Events events,
          const TimePoint& now);
  ~Session();

  // After the handshake. Links may then join, and the leader starts on one of them.
  // Each path's commons must outlive the session.
  void meet(const Limits& peer, std::span<policy::Commons* const> paths);
  // Replaces any earlier link of that path.
  // If memory runs out, the caller keeps `connection`.
  void join(PathIndex path, std::unique_ptr<transport::Path>&& connection);
  // Lets `change` put a decorator around the path of a link that is up, or take one off.
  template <typename Change>
  void refit(PathIndex path, Change change) {
    Link& link = *links_[path];
    change(link.path, static_cast<transport::PathSink&>(link));
    link.traits = link.path->traits();
    express_ = nullptr;
  }
  void start(PathIndex path);
  // The leader's planned switch, which drains the old path and keeps it. False if it cannot begin.
  bool move_to(PathIndex path, Cause cause);
  // The peer answered outside every link, so links that stay silent are at fault.
  void on_witness();
  // Whether the peer's host holds a question outside every link, which its software has not read.
  void on_host_checked(bool answers) {
    health_->on_host_checked(std::nullopt, now_, answers);
    attend();
  }
  // A region is gone, to which the peer was given a key. It hears of that before any later message.
  void on_revoked(std::uint64_t region);
  // Another connection has found this path dead, so probe it now.
  void check(PathIndex path);
  // From either end. The later wish holds.
  void set_wish(const policy::Wish& wish);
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
  // As in Log. Once the session has ended, those that it left so.
  std::size_t count_unconfirmed() const {
    return phase_ >= Phase::kEnded ? left_unconfirmed_ : exchange_.log().count_unconfirmed();
  }
  // Whether the peer is paused, and its host holds all that this end will send.
  bool is_left_with_host() const;
  // As end(), but with a goodbye only behind the frames on the active link, not ahead of them.
  void end_in_order(const Error& why);
  // Ends the session without the peer. kAborted also drops the messages that were not received.
  void end(const Error& why);
  // Ends it with kExhausted, when an allocation has failed halfway through some change. Posts,
  // run() and the links' sinks do this themselves; the other calls may throw std::bad_alloc.
  void starve();

  // Acts on what the paths have reported. Also call it at deadline(). Returns false when
  // nothing but data has moved.
  bool run();
  TimePoint deadline() const {
    return phase_ == Phase::kRunning ? std::min(deadline_, exchange_.deadline()) : deadline_;
  }

  Phase phase() const { return phase_; }
  bool suspended() const { return suspended_; }
  bool closing() const { return exchange_.closing(); }
  bool can_close_without_buffers() const { return closing() && !exchange_.holds_buffers(); }
  bool peer_closed() const { return exchange_.peer_closed(); }
  bool waits_for_large_receive() const { return exchange_.waits_for_large_receive(); }
  // A refused access has ended this path's link, and traffic waits for it to be dialled again.
  bool awaits_redial(PathIndex path) const { return now_ < redial_until_ && path == redial_path_; }
  bool ending() const { return phase_ >= Phase::kEnding; }
  const Error& error() const { return error_; }
  std::uint64_t epoch() const { return epoch_; }
  const Timeline& timeline() const { return timeline_; }
  std::size_t path_count() const { return links_.size(); }
  bool has_link(PathIndex path) const { return links_[path] != nullptr; }
  std::size_t links_fencing() const { return fencing_.size(); }
  const Link* active() const { return active_; }
  const policy::Health& health() const { return *health_; }
  const Link* link(PathIndex path) const { return links_[path].get(); }
  // Whether the path has a link that is not active, and on which the peer answers.
  bool has_ready_standby(PathIndex path) const;
  bool congested() const { return steering_ && steering_->congested(); }
  Condition condition() const;
  double bytes_per_s() const { return steering_ ? steering_->bytes_per_s(now_) : 0; }
  Counters counters() const { return exchange_.counters(); }
  // Payload either way, with the peer's direct transfers, as far as its pings have told of them.
  std::uint64_t bytes_moved() const { return exchange_.bytes_moved() + peer_direct_bytes_; }
  // Work of this end's waits on the path or on the peer's library.
  bool waiting() const { return exchange_.busy() && !exchange_.waits_for_receiver(); }
  bool peer_busy() const { return now_ < peer_busy_until_; }

 private:
  friend struct Link;

  // express.cc: the short cut.
  std::size_t post_express(const Operation& operation);
  std::size_t post_express(std::span<const Operation> operations);
  inline std::size_t post_runs(std::span<const Operation> operations);
  std::size_t settle_failed_run(std::span<const Operation> taken, Seq end_before);

  // session.cc: the healthy path, and what links report.
  void pump();
  void wake();
  void on_direct_done(Link& link, std::size_t count);
  void attend();
  void on_frame(Link& link, ByteView header, std::size_t payload_size);
  void on_breach(Breach breach);
  void stop_receiving();
  void note_busy();

  // supervise.cc: health, the life of links, and the end.
  void supervise();
  void assess();
  void apply(const policy::Verdict& verdict, const PingFrame& ping);
  void shrink_at_rest();
  void set_suspended(bool suspended);
  void ask_host(Link& link);
  void reap();
  void fence(Link& link, transport::Path::FenceWhen when);
  void drop(Link& link, const Error& why);
  void say_goodbye();
  void finish();

  // steer.cc: planned switches.
  void steer(const policy::Load& load, std::uint64_t nic_complaints);
  Breach on_ping(Link& link, const PingFrame& frame);
  Breach on_wish(const WishFrame& frame);

  // switch.cc: the switch protocol.
  Breach on_control(Link& link, ByteView header);
  Breach on_suspect(Link& link, const SuspectFrame& frame);
  Breach on_switch(Link& link, const SwitchFrame& frame);
  Breach on_resume(Link& link, const ResumeFrame& frame);
  Breach on_bye(const ByeFrame& frame);
  void leave_active(PathIndex prefer, Cause cause);
  void note_leaving();
  void lead(Link& link, Cause cause, bool planned);
  void enter_epoch(std::uint64_t epoch, Link& link, Cause cause, bool planned);
  void drain();
  void send_resume();
  Breach go_live();
  Link* clean_link(PathIndex path) const;

  SessionOwner& owner_;
  Events events_;
  const TimePoint& now_;
  Setup setup_;
  Exchange exchange_;
  std::optional<policy::Health> health_;
  std::optional<policy::Steering> steering_;
  WishFrame wish_{};  // The follower's latest.
  std::uint64_t peer_direct_bytes_ = 0;
  TimePoint peer_busy_until_{};

  std::vector<std::unique_ptr<Link>> links_;  // By path; null while it is down.
  std::vector<std::unique_ptr<Link>> fencing_;
  Link* active_ = nullptr;
  Link* express_ = nullptr;  // The active link, while pump() would have nothing to do on it.
  Link* draining_ = nullptr;
  Link* carrier_ = nullptr;  // The last link that carried this end's data, until it is fenced.

  Phase phase_ = Phase::kMeeting;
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
