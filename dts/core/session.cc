#include "dts/core/session.h"

#include <new>
#include <string>
#include <utility>

#include "base/out_of_memory.h"
#include "dts/core/dispatcher.h"
#include "dts/core/stripe/rail_dispatcher.h"

namespace dts::core {
namespace {

using FenceWhen = transport::Link::FenceWhen;

// However short session_timeout is, a sound device is given this long to stop.
constexpr Duration kFenceLimitMin = std::chrono::seconds(1);
constexpr Duration kAckSlackMax = std::chrono::milliseconds(1);

Error timed_out(const char* what, Duration limit) {
  return {Errc::kTimedOut, what + std::to_string(limit / std::chrono::milliseconds(1)) + " ms"};
}

}  // namespace

Session::Session(const Setup& setup, SessionOwner& owner, RegionLookup& regions, EventWriter events,
                 const TimePoint& now)
    : owner_(owner),
      events_(events),
      now_(now),
      setup_(setup),
      data_plane_(setup.settings, regions, events, *this, now),
      switch_(*this, setup.leads, links_, data_plane_, now) {
  // Far less than the silence after which a peer with the same config starts to probe.
  data_plane_.set_ack_slack(std::min(kAckSlackMax, setup.detector.floor / 10));
}

Session::~Session() = default;

// Posting and running.

// The same code is compiled twice, since for one operation the compiler removes its loops. It
// parses nothing from the peer, so it can do without a stack protector.
__attribute__((flatten, no_stack_protector)) Result<std::size_t> Session::post_one(
    const Operation& operation) {
  return post_all({&operation, 1}, true);
}
__attribute__((flatten, no_stack_protector)) Result<std::size_t> Session::post_batch(
    std::span<const Operation> operations) {
  return post_all(operations, true);
}

Result<std::size_t> Session::post_corked(const Operation& operation) {
  owner_.wake();
  return post_all({&operation, 1}, false);
}

inline Result<std::size_t> Session::post_all(std::span<const Operation> operations,
                                             bool sends_now) {
  std::size_t taken = 0;
  bool only_receives = true;
  try {
    while (taken < operations.size()) {
      const bool receive = operations[taken].kind == Operation::Kind::kReceive;
      if (receive ? life_ == Life::kClosed : ending() || closing()) [[unlikely]] {
        if (taken == 0) return refusal_of_post();
        break;
      }
      const std::size_t count = data_plane_.admit(operations.subspan(taken));
      if (count == 0) [[unlikely]]
        break;
      only_receives &= receive;
      taken += count;
    }
  } catch (const std::bad_alloc&) {
    if (taken == 0) return out_of_memory();
    data_plane_.owe_writable();
  }
  if (!only_receives) {
    try {
      if (data_plane_.queue().advance_due()) [[unlikely]]
        data_plane_.advance();
      if (sends_now) pump();
    } catch (const std::bad_alloc&) {
      fail_out_of_memory();
    }
  }
  if (taken != operations.size() || (only_receives && ending())) [[unlikely]] {
    needs_check_ |= ending();
    owner_.wake();
  } else if (only_receives && data_plane_.receives_want_turn()) [[unlikely]] {
    // What a receive causes is sent in the next poll, so that it can travel with a reply.
    owner_.wake();
  }
  return taken;
}

[[gnu::noinline]] Error Session::refusal_of_post() const {
  if (error_.code != Errc::kOk) return error_;
  return {Errc::kClosed, "the connection is closed or closing"};
}

bool Session::run() try {
  data_plane_.advance();
  const bool supervised = needs_check_ || now_ >= deadline_ || data_plane_.closed();
  if (supervised) [[unlikely]]
    supervise();
  data_plane_.review_replies();
  pump();
  if (striper() != nullptr && !striper()->idle()) [[unlikely]]
    striper()->start_clocks();
  return supervised;
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
  return true;
}

void Session::pump() {
  if (!switch_.running()) [[unlikely]]
    return;
  if (data_plane_.pump()) owner_.wake();
  if (monitor_->note_load()) [[unlikely]]
    schedule_check();
}

[[gnu::noinline]] void Session::schedule_check() {
  needs_check_ = true;
  owner_.wake();
}

// All that is not the moving of data. Any step may end the session, and then the rest are skipped.
void Session::supervise() {
  if (data_plane_.closed() && !ending()) end({});
  needs_check_ = false;
  deadline_ = kNever;
  if (life_ == Life::kOpen) {
    reap();
    if (SessionLink* late = switch_.drain()) {
      drop(*late, error_with_fallback(Errc::kTimedOut, "it did not drain in time", "timed out"));
    }
    stop_holder_if_late();
  }
  if (life_ == Life::kOpen) {
    consult_monitor();
    deadline_ = std::min({deadline_, stop_holder_at_, data_plane_.shrink_at_rest()});
  }
  if (!ending()) {
    // SWITCH leaves before a slow fence, so that the two ends fence at the same time. Otherwise it
    // waits, and shares a write with RESUME.
    const bool fences_first =
        switch_.state() == SwitchProtocol::State::kFencing && !links_.has_slow_fence_due();
    if (!fences_first) send_control();
    reap();
    on_protocol_error(switch_.send_resume());
    if (fences_first && !ending()) send_control();
    data_plane_.advance();
    deadline_ = std::min(deadline_, switch_.deadline());
    if (data_plane_.closed()) end({});
  }
  if (ending()) finish();
  deadline_ = std::min(deadline_, links_.fence_deadline());
}

void Session::send_control() {
  // The active link goes first. Otherwise this thread could lose its processor between a pong on
  // a standby and the same pong on the active link, which the peer would then take for dead.
  if (active() != nullptr) links_.active()->send_pending(now_);
  links_.for_each([this](SessionLink& link) {
    if (&link == active()) return;
    // A standby carries no data, so it can fail alone and be dialled again.
    if (!if_memory_allows([&] { link.send_pending(now_); })) link.on_failed(out_of_memory());
  });
}

void Session::consult_monitor() {
  const policy::DetectorActions found = monitor_->detect(switch_.switching(), switch_.running());
  deadline_ = found.next;
  if (found.expired) {
    return end(timed_out("no word from the peer for ", setup_.detector.session_timeout));
  }
  if (found.paused_too_long) {
    return end(timed_out("no word from the peer's software for ", setup_.detector.pause_timeout));
  }
  if (found.switch_to) switch_.fail_over(*found.switch_to);
  if (active() == nullptr && now_ < switch_.redial_until()) {
    deadline_ = std::min(deadline_, switch_.redial_until());
  } else {
    set_suspended(found.suspended);
  }
  if (!switch_.running()) return;
  const policy::SelectorActions chosen = monitor_->select();
  deadline_ = std::min(deadline_, chosen.next);
  if (chosen.move) switch_.move_to(chosen.move->to, chosen.move->cause);
}

void Session::set_suspended(bool suspended) {
  // If a switch ends the suspension, on_resumed() reports that, once data flows again.
  if (suspended == suspended_ || !connected_ || (!suspended && !switch_.running())) return;
  suspended_ = suspended;
  events_.emit(suspended ? Event::Kind::kSuspended : Event::Kind::kPathChanged);
}

// Taking buffers back.

void Session::substitute_buffer(Seq seq, Buffer substitute) {
  const bool held_before = holds_replaced_buffers();
  data_plane_.substitute_buffer(seq, substitute);
  watch_replaced_buffers(held_before);
}

std::size_t Session::withdraw_receives() {
  const std::size_t left = data_plane_.withdraw_receives();
  if (data_plane_.receives_want_turn()) owner_.wake();
  return left;
}

void Session::substitute_receive_buffer(std::size_t index, Buffer substitute) {
  const bool held_before = holds_replaced_buffers();
  data_plane_.substitute_receive_buffer(index, substitute);
  watch_replaced_buffers(held_before);
}

// The next run starts the grace period, because outside a poll the time may be old.
void Session::watch_replaced_buffers(bool held_before) {
  if (held_before || !holds_replaced_buffers()) return;
  set_watcher(kReplacedBuffers, true);
  stop_holder_at_ = kNever;
  schedule_check();
}

bool Session::holds_replaced_buffers(const SessionLink& link) const {
  if (&link == links_.last_data_link() && data_plane_.holds_replaced_buffers()) return true;
  return link.rail != nullptr &&
         (link.rail->sender.holds_replaced_buffers() ||
          (link.rail->was_granted && data_plane_.has_replaced_rail_grants()));
}

// Only a fence stops transfers that have started, or the puts of a peer that was granted a buffer.
void Session::stop_holder_if_late() {
  if ((watchers_ & kReplacedBuffers) == 0) return;
  const auto can_be_stopped = [this](const SessionLink& link) {
    return link.state == SessionLink::State::kUp && holds_replaced_buffers(link);
  };
  if (!links_.any_of(can_be_stopped)) {
    set_watcher(kReplacedBuffers, holds_replaced_buffers());
    stop_holder_at_ = kNever;
  } else if (stop_holder_at_ == kNever) {
    stop_holder_at_ = now_ + detection_timeout();
  } else if (now_ >= stop_holder_at_) {
    links_.for_each([&](SessionLink& holder) {
      if (!can_be_stopped(holder)) return;
      // As with a refused access, the path is not at fault.
      if (&holder == active()) switch_.on_failed(holder, Errc::kAccessDenied);
      drop(holder, {Errc::kAborted, "it held the buffer of a call that gave up"});
    });
    stop_holder_at_ = kNever;
  }
}

// Links and switches.

void Session::on_handshake(const Limits& peer, std::span<policy::SharedPathState* const> paths,
                           policy::PathSet stripe) {
  data_plane_.set_peer(peer);
  if (stripe.any()) data_plane_.enable_striping();
  monitor_.emplace(PathMonitor::Setup{setup_.detector, setup_.hold_down, setup_.leads, setup_.seed,
                                      stripe, setup_.leaves_congestion},
                   paths, links_, data_plane_, now_);
  links_.set_path_count(paths.size());
  if (life_ == Life::kHandshake) life_ = Life::kOpen;
  schedule_check();
}

void Session::join(PathIndex path, std::unique_ptr<transport::Link>&& link) {
  if (ending()) return;
  links_.reserve();
  if (SessionLink* old = links_.find(path)) {
    drop(*old, {Errc::kPathFailed, "the peer has dialled it again"});
  }
  if (striper() == nullptr) {
    links_.add(std::make_unique<Dispatcher>(*this, path, std::move(link)));
  } else {
    striper()->rails().reserve(path, link->caps());
    striper()->rails().on_up(
        links_.add(std::make_unique<RailDispatcher>(*this, path, std::move(link))));
  }
  monitor_->on_up(*links_.find(path));
  schedule_check();
}

// Fences the links that have failed, and destroys those whose fence is over.
void Session::reap() {
  links_.for_each([this](SessionLink& link) {
    if (link.failure) drop(link, Error(std::move(*link.failure)));
  });
  links_.reap(now_, [this](const SessionLink& link) {
    if (link.state == SessionLink::State::kFenced) {
      switch_.on_fenced(link);
    } else if (link.used || link.rail != nullptr) {
      // Nothing may be replayed while a late packet can land.
      end(timed_out("a failed device could not be stopped within ",
                    setup_.detector.session_timeout));
    }
    if (&link == links_.last_data_link()) data_plane_.on_fenced();
    if (link.rail != nullptr) striper()->on_gone(*link.rail);
  });
}

void Session::drop(SessionLink& link, const Error& why) {
  switch_.on_dropped(link, why.code);
  monitor_->on_down(link.index, why.code);
  if (link.rail != nullptr) striper()->rails().on_down(*link.rail);
  fence(link, FenceWhen::kNow);
  owner_.on_link_down(link.index, why);
  schedule_check();
}

void Session::fence(SessionLink& link, FenceWhen when) {
  links_.fence(link, when, {now_, std::max(setup_.detector.session_timeout, kFenceLimitMin)});
}

void Session::on_epoch(PathIndex path) {
  monitor_->on_epoch(path);
  schedule_check();
}

void Session::on_resumed(Cause cause, bool moved) {
  // Reserve the event first. If it failed to allocate after on_running(), the owner would count the
  // connection as reported although the application never got kConnected.
  events_.queue().room_for(1);
  const bool was_suspended = std::exchange(suspended_, false);
  if (striper() != nullptr) striper()->set_active(active()->rail);
  monitor_->on_running(active()->index, cause);
  owner_.on_running(active()->index, cause);
  if (!std::exchange(connected_, true)) {
    events_.emit(Event::Kind::kConnected, Errc::kOk, setup_.connected_id);
  } else if (moved || was_suspended) {
    events_.emit(Event::Kind::kPathChanged);
  }
}

void Session::on_peer_alive() {
  monitor_->detector().on_peer_alive(now_);
  schedule_check();
}

void Session::on_host_checked(bool answers) {
  monitor_->detector().on_host_checked(std::nullopt, now_, answers);
  schedule_check();
}

void Session::check(PathIndex path) {
  if (ending() || !has_link(path)) return;
  monitor_->detector().ask_soon(path);
  schedule_check();
}

void Session::set_preference(const policy::PathPreference& preference) {
  if (life_ != Life::kOpen) return;
  monitor_->set_preference(preference);
  schedule_check();
}

void Session::set_drained(policy::PathSet paths) {
  if (life_ != Life::kOpen) return;
  monitor_->set_drained(paths);
  schedule_check();
}

void Session::on_revoked(std::uint64_t region) {
  if (!switch_.running()) return;  // No key outlasts its epoch.
  // Without this notice, the peer's next access to the region merely costs a switch.
  if (if_memory_allows([&] { data_plane_.on_revoked(region); })) owner_.wake();
}

void Session::send_note(ByteView note) {
  if (active() == nullptr) return;
  auto& notes = links_.active()->pending.notes;
  notes.resize(std::min(notes.size(), 2 * path_count()));
  notes.emplace_back(note.begin(), note.end());
  schedule_check();
}

// Ending.

void Session::begin_closing() {
  data_plane_.begin_closing();
  owner_.wake();
}

void Session::release_buffers() {
  // A fence would let the link go on with its transfers for a moment. Destroying it does not.
  const auto holds_buffers = [this](const SessionLink& link) {
    return (&link == links_.last_data_link() && !data_plane_.inflight().idle()) ||
           (link.rail != nullptr && link.rail->sender.has_transfers());
  };
  if (links_.any_of(holds_buffers)) {
    links_.for_each([&](SessionLink& link) {
      if (holds_buffers(link)) drop(link, {Errc::kAborted, "it held buffers"});
    });
    links_.cut_fences_short(now_, holds_buffers);
    reap();
    schedule_check();
  }
  data_plane_.release_buffers();
  begin_closing();
}

void Session::end_in_order(const Error& why) {
  end(why);
  if (bye_ == Bye::kOwed) bye_ = Bye::kOwedInOrder;
}

void Session::end(const Error& why) {
  if (life_ == Life::kEnded && why.code == Errc::kAborted) data_plane_.end(false, false);
  if (!ending()) {
    const bool clean =
        why.code == Errc::kOk ||
        (!data_plane_.needs_peer() && why.code != Errc::kAborted && why.code != Errc::kProtocol);
    if (!clean) error_ = Error(why);
    life_ = Life::kEnding;
    switch_.stop();
    bye_ = Bye::kOwed;
  }
  keep_messages_ &= why.code != Errc::kAborted && !closing();
  schedule_check();
}

void Session::on_bye(const ByeFrame& frame) {
  if (life_ > Life::kEnding) return;
  data_plane_.on_bye(frame);
  if (ending()) return;
  end(frame.status == Errc::kAborted || frame.status == Errc::kOk
          ? Error{Errc::kPeerLost, "the peer aborted the connection"}
          : Error{Errc::kPeerLost,
                  "the peer ended the connection: " + std::string(to_string(frame.status))});
  bye_ = Bye::kNone;
}

void Session::on_writes_lost() {
  end({Errc::kPathFailed, "the peer's device failed, and may have lost writes that had completed"});
}

void Session::on_copy_failed(const Error& why) {
  end(why);
  // Even after a clean close, or a receive that failed would look like the end of the stream.
  if (error_.code == Errc::kOk) error_ = why;
  links_.stop_receiving();
}

void Session::on_protocol_error(ProtocolError violation) {
  if (violation == nullptr) [[likely]]
    return;
  end({Errc::kProtocol, std::string("the peer sent ") + violation});
  links_.stop_receiving();
}

[[gnu::noinline]] void Session::fail_out_of_memory() {
  // Half a frame may have left, so not even BYE can follow it on that link.
  if (active() != nullptr && !active()->failure) links_.active()->failure = out_of_memory();
  if (life_ <= Life::kEnding) {
    if (error_.code == Errc::kOk) error_ = out_of_memory();
    links_.stop_receiving();
  }
  end(out_of_memory());
}

// BYE is best effort: a peer that misses it finds the session gone when it asks.
void Session::say_bye() {
  const Bye bye = std::exchange(bye_, Bye::kNone);
  links_.for_each([&](SessionLink& link) {
    const bool in_order = bye == Bye::kOwedInOrder && &link == active();
    const bool owed = bye == Bye::kOwed || in_order;
    const bool sent = owed && !link.failure && send_frame(*link.wire, data_plane_.bye(error_.code));
    if (sent) link.wire->flush();
    fence(link, sent || in_order ? FenceWhen::kAfterFlush : FenceWhen::kNow);
  });
}

void Session::finish() {
  deadline_ = kNever;
  if (life_ == Life::kEnding) {
    say_bye();
    reap();
    if (links_.count_fencing() != 0) return;
    left_unconfirmed_ = std::max<std::uint32_t>(left_unconfirmed_, count_unconfirmed());
    data_plane_.end(error_.code == Errc::kOk, keep_messages_);
    life_ = Life::kEnded;
  }
  if (life_ == Life::kEnded && data_plane_.exhausted()) {
    events_.emit(Event::Kind::kClosed, error_.code);
    life_ = Life::kClosed;
  }
}

// State.

Session::Phase Session::phase() const {
  switch (life_) {
    case Life::kHandshake:
      return Phase::kHandshake;
    case Life::kOpen:
      return switch_.running()     ? Phase::kRunning
             : switch_.switching() ? Phase::kSwitching
                                   : Phase::kWaiting;
    case Life::kEnding:
      return Phase::kEnding;
    case Life::kEnded:
      return Phase::kEnded;
    case Life::kClosed:
      break;
  }
  return Phase::kClosed;
}

bool Session::has_ready_standby(PathIndex path) const {
  return active() != nullptr && has_link(path) && path != active()->index &&
         detector().ready(path, now_);
}

bool Session::is_left_with_host() const {
  return switch_.running() && data_plane_.has_issued_all() &&
         condition() == Condition::kPausedPeer && active()->wire->all_acked();
}

Condition Session::condition() const {
  if (ending()) {
    return error_.code == Errc::kPeerLost   ? Condition::kDeadPeer
           : error_.code == Errc::kTimedOut ? Condition::kUnreachable
                                            : Condition::kHealthy;
  }
  if (life_ == Life::kHandshake) return Condition::kHealthy;
  if (suspended_ || detector().peer_silent(now_)) {
    return monitor_->peer_host_answers() ? Condition::kPausedPeer : Condition::kUnreachable;
  }
  if (congested()) return Condition::kCongestedPath;
  return data_plane_.waits_for_receiver() ? Condition::kSlowReceiver : Condition::kHealthy;
}

}  // namespace dts::core
