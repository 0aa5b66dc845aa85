// A session's slow path: its health, the life of its links, and its end.
#include <algorithm>
#include <string>
#include <utility>

#include "dts/core/session.h"
#include "policy/due.h"

namespace dts::core {

using FenceWhen = transport::Link::FenceWhen;

// A connection gives its queues back once it has rested this long, unless it has barely used them.
constexpr Duration kShrinkAfter = std::chrono::seconds(1);
constexpr std::uint64_t kShrinkUsageMin = 8 << 10;

// However short session_timeout is, a sound device is given time to stop.
constexpr Duration kFenceLimitMin = std::chrono::seconds(1);
// After a refused access, traffic waits this long for a path that dials quickly.
constexpr Duration kRedialWait = std::chrono::milliseconds(250);

namespace {

Error timed_out(const char* what, Duration limit) {
  return {Errc::kTimedOut, what + std::to_string(limit / std::chrono::milliseconds(1)) + " ms"};
}

}  // namespace

void Session::on_handshake(const Limits& peer, std::span<policy::SharedPathState* const> paths) {
  data_plane_.set_peer(peer);
  detector_.emplace(setup_.detector, paths, setup_.leads, now_);
  selector_.emplace(setup_.hold_down, paths, setup_.seed);
  // The follower's steering only watches.
  if (!setup_.leads) selector_->set_preference({policy::PathPreference::Kind::kStay});
  links_.resize(paths.size());
  if (phase_ == Phase::kHandshake) phase_ = Phase::kWaiting;
  schedule_check();
}

void Session::join(PathIndex path, std::unique_ptr<transport::Link>&& connection) {
  if (ending()) return;
  fencing_.reserve(fencing_.size() + links_.size() + 1);  // So that the end needs no memory.
  if (links_[path]) drop(*links_[path], {Errc::kPathFailed, "the peer has dialled it again"});
  links_[path] = std::make_unique<SessionLink>(*this, path, std::move(connection));
  if (!setup_.leads && preference_.serial != 0) links_[path]->pending.preference = preference_;
  detector_->on_up(path, now_);
  selector_->on_up(path);
  schedule_check();
}

void Session::on_peer_alive() {
  detector_->on_peer_alive(now_);
  schedule_check();
}

void Session::begin_closing() {
  data_plane_.begin_closing();
  wake();
}

void Session::release_buffers() {
  shut_express(true);
  // A fence would let the path go on with its transfers for a moment. Destroying it does not.
  if (SessionLink* holder = data_plane_.transfers().idle() ? nullptr : last_data_link_) {
    if (holder->state == SessionLink::State::kUp)
      drop(*holder, {Errc::kAborted, "it held buffers"});
    holder->state = SessionLink::State::kFenced;
    reap();
    schedule_check();
  }
  data_plane_.release_buffers();
  begin_closing();
}

bool Session::is_left_with_host() const {
  return phase_ == Phase::kRunning && data_plane_.has_issued_all() &&
         condition() == Condition::kPausedPeer && active_->wire->all_acked();
}

void Session::end_in_order(const Error& why) {
  end(why);
  if (goodbye_ == Goodbye::kOwed) goodbye_ = Goodbye::kOwedInOrder;
}

void Session::end(const Error& why) {
  if (phase_ == Phase::kEnded && why.code == Errc::kAborted) data_plane_.end(false, false);
  if (!ending()) {
    const bool clean =
        why.code == Errc::kOk ||
        (!data_plane_.needs_peer() && why.code != Errc::kAborted && why.code != Errc::kProtocol);
    if (!clean) error_ = Error(why);
    phase_ = Phase::kEnding;
    goodbye_ = Goodbye::kOwed;
  }
  keep_messages_ &= why.code != Errc::kAborted && !data_plane_.closing();
  schedule_check();
}

void Session::supervise() {
  if (data_plane_.closed() && !ending()) end({});
  needs_attention_ = false;
  deadline_ = kNever;
  if (phase_ != Phase::kHandshake && !ending()) {
    reap();
    drain();
  }
  if (phase_ != Phase::kHandshake && !ending()) {
    assess();
    shrink_at_rest();
  }
  if (!ending()) {
    for (const auto& link : links_) {
      if (link) link->send_pending(now_);
    }
    reap();
    send_resume();
    data_plane_.advance();
    deadline_ = std::min(deadline_, drain_until_);
    if (data_plane_.closed()) end({});
  }
  if (ending()) finish();
  for (const auto& link : fencing_) deadline_ = std::min(deadline_, link->fence_limit.next_look());
}

void Session::assess() {
  const bool busy = phase_ == Phase::kSwitching || data_plane_.busy();
  if (busy && busy_since_ == kNever) busy_since_ = now_;
  // Work that is over before this look would otherwise ask for one every time.
  watching_load_ = std::exchange(load_began_, false) || busy;
  const transport::CongestionCounters congestion_counters =
      active_ != nullptr && (busy || peer_busy()) ? active_->wire->congestion_counters()
                                                  : transport::CongestionCounters{};
  const policy::Load load{.busy = busy,
                          .busy_since = busy_since_,
                          .bytes_out = phase_ == Phase::kRunning ? data_plane_.bytes_out() : 0,
                          .bytes_moved = data_plane_.bytes_moved(),
                          .peer_busy = peer_busy(),
                          .nic_pauses = congestion_counters.pauses};
  apply(detector_->tick(now_, load),
        {static_cast<std::uint8_t>(busy), data_plane_.transfers().one_sided_bytes()});
  if (watching_load_ && !busy) deadline_ = std::min(deadline_, now_ + detector_->timeout() / 2);
  if (phase_ == Phase::kRunning)
    steer(load, congestion_counters.congestion_events + congestion_counters.pauses);
}

void Session::apply(const policy::DetectorActions& actions, const PingFrame& ping) {
  deadline_ = actions.next;
  if (actions.expired) {
    return end(timed_out("no word from the peer for ", setup_.detector.session_timeout));
  }
  if (actions.paused_too_long) {
    return end(timed_out("no word from the peer's software for ", setup_.detector.pause_timeout));
  }
  if (actions.probe) {
    active_->wire->probe();
    active_->wire->flush();
  }
  for (const auto& link : links_) {
    if (!link) continue;
    if (actions.ping[link->index]) {
      link->pending.ping = ping;
      link->ping_proves = link.get() == last_data_link_ && link->receiving
                              ? data_plane_.queue().last_completed_write()
                              : 0;
    }
    if (actions.ask_host[link->index]) ask_host(*link);
    if (actions.drop[link->index]) {
      link->failure = Error{Errc::kUnreachable, "no answer, while the peer answers elsewhere"};
    }
  }
  if (actions.switch_to) leave_active(*actions.switch_to, active_ ? Cause::kSilence : cause_);
  if (active_ == nullptr && now_ < redial_until_) {
    deadline_ = std::min(deadline_, redial_until_);
  } else {
    set_suspended(actions.suspended);
  }
}

void Session::ask_host(SessionLink& link) {
  if (link.caps.direct) {
    link.wire->probe();
    return link.wire->flush();
  }
  // A host acknowledges only what is sent, so each look leaves it something for the next.
  link.pending.nudge = link.wire->host_answers();
  detector_->on_host_checked(link.index, now_, link.pending.nudge);
}

void Session::shrink_at_rest() {
  const std::uint64_t usage = data_plane_.usage();
  if (usage - usage_shrunk_ < kShrinkUsageMin) return;
  if (std::exchange(usage_seen_, usage) != usage) shrink_at_ = now_ + kShrinkAfter;
  if (!policy::due(shrink_at_, now_, deadline_)) return;
  data_plane_.shrink();
  usage_shrunk_ = usage;
}

void Session::set_suspended(bool suspended) {
  // A suspension that a switch ends is reported as over when the switch is.
  if (suspended == suspended_ || !connected_ || (!suspended && phase_ != Phase::kRunning)) return;
  suspended_ = suspended;
  events_.emit(suspended ? Event::Kind::kSuspended : Event::Kind::kPathChanged);
}

// Fences the links that must go, and forgets those that are fenced.
void Session::reap() {
  for (const auto& link : links_) {
    if (link && link->failure) drop(*link, Error(std::move(*link->failure)));
  }
  std::erase_if(fencing_, [this](const auto& link) {
    if (link->state == SessionLink::State::kFenced) {
      if (link->wire->may_have_lost_puts()) lossy_epoch_ = std::max(lossy_epoch_, link->live_epoch);
    } else if (link->fence_limit.has_run_out(now_)) {
      // Nothing may be replayed while a late packet can land.
      if (link->used) {
        end(timed_out("a failed device could not be stopped within ",
                      setup_.detector.session_timeout));
      }
      link->wire->give_up_fence();
    } else {
      return false;
    }
    if (link.get() == last_data_link_) {
      data_plane_.transfers().on_fenced();
      last_data_link_ = nullptr;
    }
    return true;
  });
}

void Session::drop(SessionLink& link, const Error& why) {
  if (&link == active_ && !ending()) {
    note_leaving();
    phase_ = Phase::kWaiting;
    cause_ = access_error_                    ? Cause::kAccessError
             : why.code == Errc::kUnreachable ? Cause::kSilence
                                              : Cause::kError;
    if (access_error_ && &link == last_data_link_ && link.caps.dials_quickly) {
      redial_path_ = link.index;
      redial_until_ = now_ + kRedialWait;
    }
  }
  detector_->on_down(link.index);
  selector_->on_down(link.index);
  fence(link, FenceWhen::kNow);
  owner_.on_link_down(link.index, why);
  schedule_check();
}

void Session::fence(SessionLink& link, FenceWhen when) {
  if (&link == active_) active_ = nullptr;
  if (&link == draining_) {
    draining_ = nullptr;
    drain_until_ = kNever;
  }
  link.state = SessionLink::State::kFencing;
  link.fence_limit = {now_, std::max(setup_.detector.session_timeout, kFenceLimitMin)};
  fencing_.push_back(std::move(links_[link.index]));
  link.wire->fence(when);
}

// Best effort: a peer that misses it finds the session gone when it asks.
void Session::say_goodbye() {
  const Goodbye goodbye = std::exchange(goodbye_, Goodbye::kNone);
  for (const auto& link : links_) {
    if (!link) continue;
    const bool in_order = goodbye == Goodbye::kOwedInOrder && link.get() == active_;
    const bool owed = goodbye == Goodbye::kOwed || in_order;
    const bool sent =
        owed && !link->failure && send_frame(*link->wire, data_plane_.bye(error_.code));
    if (sent) link->wire->flush();
    fence(*link, sent || in_order ? FenceWhen::kAfterFlush : FenceWhen::kNow);
  }
}

void Session::finish() {
  deadline_ = kNever;
  if (phase_ == Phase::kEnding) {
    say_goodbye();
    reap();
    if (!fencing_.empty()) return;
    left_unconfirmed_ = std::max<std::uint32_t>(left_unconfirmed_, count_unconfirmed());
    data_plane_.end(error_.code == Errc::kOk, keep_messages_);
    phase_ = Phase::kEnded;
  }
  if (phase_ == Phase::kEnded && data_plane_.exhausted()) {
    events_.emit(Event::Kind::kClosed, error_.code);
    phase_ = Phase::kClosed;
  }
}

}  // namespace dts::core
