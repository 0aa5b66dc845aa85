// One connection's protocol, with no I/O, thread or clock: its links and the time are given to it.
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
#include "dts/core/link_set.h"
#include "dts/core/path_monitor.h"
#include "dts/core/switch_protocol.h"

namespace dts::core {

// Its calls come from inside the session, so they may read the session but not change it.
class SessionOwner {
 public:
  // Call run() soon, after the links have been polled.
  virtual void wake() = 0;
  virtual void on_link_down(PathIndex path, const Error& why) = 0;
  // Data flows on `path`, at the start or after a switch.
  virtual void on_running(PathIndex path, Cause cause) = 0;
  // What the peer's owner gave to send_note(). It is untrusted.
  virtual void on_note(std::vector<std::byte> /*note*/) {}

 protected:
  ~SessionOwner() = default;
};

// Holds the four parts of a connection, passes each frame to the part that it is for, and ends the
// connection. The DataPlane moves data, the LinkSet holds the links, the PathMonitor judges them,
// and the SwitchProtocol moves the data between them. Its owner calls it from one thread.
class Session final : private SwitchProtocol::Owner, private CopyQueue::Owner {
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
    bool leaves_congestion = true;
  };

  using Timeline = SwitchProtocol::Timeline;

  // The owner keeps `now` up to date.
  Session(const Setup& setup, SessionOwner& owner, RegionLookup& regions, EventWriter events,
          const TimePoint& now);
  ~Session();

  // Links may join after this, and the leader then starts on one of them. Each path's shared state
  // must outlive the session.
  // Both ends must give the same `stripe`, which is empty or has several paths.
  void on_handshake(const Limits& peer, std::span<policy::SharedPathState* const> paths,
                    policy::PathSet stripe = {});
  // Replaces any earlier link of that path. If memory runs out, the caller keeps `link`.
  void join(PathIndex path, std::unique_ptr<transport::Link>&& link);
  // Lets `change` put a decorator around a link that is up, or take one off.
  template <typename Change>
  void wrap_link(PathIndex path, Change change) {
    SessionLink& link = *links_.find(path);
    change(link.wire, static_cast<transport::LinkHandler&>(link));
    link.caps = link.wire->caps();
    if (&link == links_.active()) data_plane_.set_link(*link.wire, link.caps);
  }
  // As in SwitchProtocol.
  void start(PathIndex path) { switch_.start(path); }
  bool move_to(PathIndex path, Cause cause) { return switch_.move_to(path, cause); }
  // The peer has answered outside every link, so links that stay silent are at fault.
  void on_peer_alive();
  // Whether the peer's host has acknowledged a query outside every link, which its software has not
  // answered.
  void on_host_checked(bool answers);
  // A region is gone, to which the peer was given a key. It hears of that before any later message.
  void on_revoked(std::uint64_t region);
  // Another connection has found this path dead, so probe it now.
  void check(PathIndex path);
  // From either end. The later one holds.
  void set_preference(const policy::PathPreference& preference);
  // The paths that are drained on this host, and those that the handshake said are at the peer's.
  void set_drained(policy::PathSet paths);
  void assume_drained_at_peer(policy::PathSet paths) {
    monitor_->on_drain({0, static_cast<std::uint8_t>(paths.to_ulong())});
  }
  policy::PathSet drained() const { return monitor_ ? monitor_->drained() : policy::PathSet(); }
  // Best effort, and at most kNoteBytesMax.
  void send_note(ByteView note);
  // For a drill's measurements: the owner is woken after every completion and every message. The
  // data takes the same route either way.
  void set_observed(bool observed) { set_watcher(kDrill, observed); }

  // Takes the leading operations, sends what it can of them, and returns how many it took.
  Result<std::size_t> post(std::span<const Operation> operations) {
    return operations.size() == 1 ? post_one(operations[0]) : post_batch(operations);
  }

  // These let a call that gives up take its buffer back, while the connection goes on. The old
  // buffer must stay as it is until holds_replaced_buffers() is false.
  //
  // If operation `seq` is a pending large send, write or read, it goes on with `substitute`, which
  // has its whole size and, for a send or write, the same bytes. What a read yields is undefined.
  void substitute_buffer(Seq seq, Buffer substitute);
  // Removes the receives that have no message yet, with no event, and returns how many are left. If
  // memory runs out it throws, and has removed none.
  std::size_t withdraw_receives();
  // The bytes that one of the receives that are left holds or awaits.
  std::size_t matched_size(std::size_t index) const { return data_plane_.matched_size(index); }
  // That receive goes on in `substitute`, of at least that size, with a copy of what has arrived.
  void substitute_receive_buffer(std::size_t index, Buffer substitute);
  // Whether a link or the peer's NIC can still touch a buffer that was replaced. A link that can
  // after one detection timeout is stopped. The owner is woken when this turns false.
  bool holds_replaced_buffers() const {
    return links_.any_of([this](const SessionLink& link) { return holds_replaced_buffers(link); });
  }

  // As post(), but the operation leaves with the next post or run, and so may share its doorbell.
  Result<std::size_t> post_corked(const Operation& operation);
  // Nothing more will be posted but a close, so messages stop waiting for the peer's application.
  void begin_closing();
  // For an application that has gone: its buffers are free when this returns, which may block. Its
  // operations and receives may get no event. What needs no buffer is still delivered.
  void release_buffers();
  // As in ReplayQueue. Once the session has ended, how many it left unconfirmed.
  std::size_t count_unconfirmed() const {
    return life_ >= Life::kEnded ? left_unconfirmed_ : data_plane_.queue().count_unconfirmed();
  }
  // Whether the peer is paused, and its host holds all that this end will send.
  bool is_left_with_host() const;
  // As end(), but BYE goes only on the active link, where it cannot overtake the frames before it.
  void end_in_order(const Error& why);
  // Ends the session without the peer. kAborted also drops the messages that were not received.
  void end(const Error& why);
  // Ends it with kExhausted, when an allocation has failed halfway through some change. Posts,
  // run() and the links' reports do this themselves; the other calls may throw std::bad_alloc.
  void fail_out_of_memory();

  // Acts on what the links have reported. Also call it at deadline(). Returns false when nothing
  // but data has moved.
  bool run();
  TimePoint deadline() const {
    return switch_.running() ? std::min(deadline_, data_plane_.deadline()) : deadline_;
  }

  Phase phase() const;
  bool suspended() const { return suspended_; }
  bool closing() const { return data_plane_.closing(); }
  bool can_close_without_buffers() const { return closing() && !data_plane_.holds_buffers(); }
  bool peer_closed() const { return data_plane_.peer_closed(); }
  bool waits_for_large_receive() const { return data_plane_.waits_for_large_receive(); }
  // A refused access has ended this path's link, and traffic waits for it to be dialled again.
  bool awaits_redial(PathIndex path) const { return switch_.awaits_redial(path); }
  bool ending() const { return life_ >= Life::kEnding; }
  const Error& error() const { return error_; }
  std::uint64_t epoch() const { return switch_.epoch(); }
  const Timeline& timeline() const { return switch_.timeline(); }
  std::size_t path_count() const { return links_.path_count(); }
  bool has_link(PathIndex path) const { return links_.find(path) != nullptr; }
  std::size_t links_fencing() const { return links_.count_fencing(); }
  const SessionLink* active() const { return links_.active(); }
  const SessionLink* link(PathIndex path) const { return links_.find(path); }
  const policy::FailureDetector& detector() const { return monitor_->detector(); }
  // Whether the path has a link that is not active, and on which the peer answers.
  bool has_ready_standby(PathIndex path) const;
  bool congested() const { return monitor_ && monitor_->selector().congested(); }
  Condition condition() const;
  double bytes_per_s() const { return monitor_ ? monitor_->selector().bytes_per_s(now_) : 0; }
  // These three are as in PathInfo.
  bool is_striping_over(PathIndex path) const {
    const policy::PathSet paths = striper() ? striper()->rails().paths() : policy::PathSet();
    return paths.count() > 1 && paths[path] && has_link(path);
  }
  double share_of(PathIndex path) const {
    return striper() ? striper()->shares().share(path, now_) : 0;
  }
  std::uint64_t striped_bytes(PathIndex path) const {
    return striper() ? striper()->shares().total_bytes(path) : 0;
  }
  Counters counters() const { return data_plane_.counters(); }
  // These two are as in PathMonitor.
  std::uint64_t bytes_moved() const { return monitor_ ? monitor_->bytes_moved() : 0; }
  bool peer_busy() const { return monitor_ && monitor_->peer_busy(); }
  // Work of this end's waits on the link or on the peer's library.
  bool waiting() const { return data_plane_.busy() && !data_plane_.waits_for_receiver(); }

 private:
  class Dispatcher;
  class RailDispatcher;

  // While the session is open, the SwitchProtocol's state says more.
  enum class Life : std::uint8_t { kHandshake, kOpen, kEnding, kEnded, kClosed };
  enum class Bye : std::uint8_t { kNone, kOwed, kOwedInOrder };
  // Reasons to wake the owner after every completion and every message.
  enum Watcher : std::uint8_t { kDrill = 1, kReplacedBuffers = 2 };

  void set_watcher(Watcher watcher, bool watches) {
    watchers_ = watches ? watchers_ | watcher : watchers_ & ~watcher;
  }

  Striper* striper() const { return data_plane_.striper(); }
  bool holds_replaced_buffers(const SessionLink& link) const;

  Duration silence(PathIndex path) const override { return detector().silence(path, now_); }
  TimePoint waiting_since() const override { return monitor_->waiting_since(); }
  Duration detection_timeout() const override { return detector().timeout(); }
  void on_epoch(PathIndex path) override;
  void on_resumed(Cause cause, bool moved) override;
  void on_writes_lost() override;
  void on_copy_failed(const Error& why) override;

  Result<std::size_t> post_one(const Operation& operation);
  Result<std::size_t> post_batch(std::span<const Operation> operations);
  Result<std::size_t> post_all(std::span<const Operation> operations, bool sends_now);
  Error refusal_of_post() const;
  void pump();
  void schedule_check();
  void on_protocol_error(ProtocolError violation);
  void on_bye(const ByeFrame& frame);

  void supervise();
  void watch_replaced_buffers(bool held_before);
  void stop_holder_if_late();
  void send_control();
  void consult_monitor();
  void set_suspended(bool suspended);
  void reap();
  void drop(SessionLink& link, const Error& why);
  void fence(SessionLink& link, transport::Link::FenceWhen when);
  void say_bye();
  void finish();

  SessionOwner& owner_;
  EventWriter events_;
  const TimePoint& now_;
  Setup setup_;
  DataPlane data_plane_;
  LinkSet links_;
  SwitchProtocol switch_;
  std::optional<PathMonitor> monitor_;  // From the handshake on.

  Life life_ = Life::kHandshake;
  bool needs_check_ = false;  // Something besides data has happened.
  std::uint8_t watchers_ = 0;
  bool connected_ = false;
  bool suspended_ = false;
  Bye bye_ = Bye::kNone;
  bool keep_messages_ = true;  // Those that had arrived can be received after the end.
  std::uint32_t left_unconfirmed_ = 0;
  TimePoint deadline_ = kNever;
  TimePoint stop_holder_at_ = kNever;  // The links that hold replaced buffers.
  Error error_;
};

}  // namespace dts::core
