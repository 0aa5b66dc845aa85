// A session's slow path: its health, the life of its links, and its end.
#include <algorithm>
#include <string>
#include <utility>

#include "dts/core/session.h"
#include "policy/due.h"

namespace dts::core {

using FenceWhen = transport::Path::FenceWhen;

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

void Session::meet(const Limits& peer, std::span<policy::Commons* const> paths) {
  exchange_.set_peer(peer);
  health_.emplace(setup_.health, paths, setup_.leads, now_);
  steering_.emplace(setup_.hold_down, paths, setup_.seed);
  // The follower's steering only watches.
  if (!setup_.leads) steering_->set_wish({policy::Wish::Kind::kStay});
  links_.resize(paths.size());
  if (phase_ == Phase::kMeeting) phase_ = Phase::kWaiting;
  attend();
}

void Session::join(PathIndex path, std::unique_ptr<transport::Path>&& connection) {
  if (ending()) return;
  fencing_.reserve(fencing_.size() + links_.size() + 1);  // So that the end needs no memory.
  if (links_[path]) drop(*links_[path], {Errc::kPathFailed, "the peer has dialled it again"});
  links_[path] = std::make_unique<Link>(*this, path, std::move(connection));
  if (!setup_.leads && wish_.serial != 0) links_[path]->due.wish = wish_;
  health_->on_up(path, now_);
  steering_->on_up(path);
  attend();
}

void Session::on_witness() {
  health_->on_witness(now_);
  attend();
}

void Session::begin_closing() {
  exchange_.begin_closing();
  wake();
}

void Session::release_buffers() {
  shut_express(true);
  // A fence would let the path go on with its transfers for a moment. Destroying it does not.
  if (Link* holder = exchange_.transfers().idle() ? nullptr : carrier_) {
    if (holder->state == Link::State::kUp) drop(*holder, {Errc::kAborted, "it held buffers"});
    holder->state = Link::State::kFenced;
    reap();
    attend();
  }
  exchange_.release_buffers();
  begin_closing();
}

bool Session::is_left_with_host() const {
  return phase_ == Phase::kRunning && exchange_.has_issued_all() &&
         condition() == Condition::kPausedPeer && active_->path->host_has_all();
}

void Session::end_in_order(const Error& why) {
  end(why);
  if (goodbye_ == Goodbye::kOwed) goodbye_ = Goodbye::kOwedInOrder;
}

void Session::end(const Error& why) {
  if (phase_ == Phase::kEnded && why.code == Errc::kAborted) exchange_.end(false, false);
  if (!ending()) {
    const bool clean =
        why.code == Errc::kOk ||
        (!exchange_.needs_peer() && why.code != Errc::kAborted && why.code != Errc::kProtocol);
    if (!clean) error_ = Error(why);
    phase_ = Phase::kEnding;
    goodbye_ = Goodbye::kOwed;
  }
  keep_messages_ &= why.code != Errc::kAborted && !exchange_.closing();
  attend();
}

void Session::supervise() {
  if (exchange_.closed() && !ending()) end({});
  needs_attention_ = false;
  deadline_ = kNever;
  if (phase_ != Phase::kMeeting && !ending()) {
    reap();
    drain();
  }
  if (phase_ != Phase::kMeeting && !ending()) {
    assess();
    shrink_at_rest();
  }
  if (!ending()) {
    for (const auto& link : links_) {
      if (link) link->send_due(now_);
    }
    reap();
    send_resume();
    exchange_.advance();
    deadline_ = std::min(deadline_, drain_until_);
    if (exchange_.closed()) end({});
  }
  if (ending()) finish();
  for (const auto& link : fencing_) deadline_ = std::min(deadline_, link->fence_limit.next_look());
}

void Session::assess() {
  const bool busy = phase_ == Phase::kSwitching || exchange_.busy();
  if (busy && busy_since_ == kNever) busy_since_ = now_;
  // Work that is over before this look would otherwise ask for one every time.
  watching_load_ = std::exchange(load_began_, false) || busy;
  const transport::Strain strain =
      active_ != nullptr && (busy || peer_busy()) ? active_->path->strain() : transport::Strain{};
  const policy::Load load{.busy = busy,
                          .busy_since = busy_since_,
                          .bytes_out = phase_ == Phase::kRunning ? exchange_.bytes_out() : 0,
                          .bytes_moved = exchange_.bytes_moved(),
                          .peer_busy = peer_busy(),
                          .nic_pauses = strain.pauses};
  apply(health_->tick(now_, load),
        {static_cast<std::uint8_t>(busy), exchange_.transfers().one_sided_bytes()});
  if (watching_load_ && !busy) deadline_ = std::min(deadline_, now_ + health_->timeout() / 2);
  if (phase_ == Phase::kRunning) steer(load, strain.complaints + strain.pauses);
}

void Session::apply(const policy::Verdict& verdict, const PingFrame& ping) {
  deadline_ = verdict.next;
  if (verdict.expired) {
    return end(timed_out("no word from the peer for ", setup_.health.session_timeout));
  }
  if (verdict.paused_too_long) {
    return end(timed_out("no word from the peer's software for ", setup_.health.pause_timeout));
  }
  if (verdict.probe) {
    active_->path->probe();
    active_->path->flush();
  }
  for (const auto& link : links_) {
    if (!link) continue;
    if (verdict.ping[link->index]) {
      link->due.ping = ping;
      link->ping_proves =
          link.get() == carrier_ && link->receiving ? exchange_.log().last_completed_write() : 0;
    }
    if (verdict.ask_host[link->index]) ask_host(*link);
    if (verdict.drop[link->index]) {
      link->doomed = Error{Errc::kUnreachable, "no answer, while the peer answers elsewhere"};
    }
  }
  if (verdict.switch_to) leave_active(*verdict.switch_to, active_ ? Cause::kSilence : cause_);
  if (active_ == nullptr && now_ < redial_until_) {
    deadline_ = std::min(deadline_, redial_until_);
  } else {
    set_suspended(verdict.suspended);
  }
}

void Session::ask_host(Link& link) {
  if (link.traits.direct) {
    link.path->probe();
    return link.path->flush();
  }
  // A host acknowledges only what is sent, so each look leaves it something for the next.
  link.due.nudge = link.path->host_answers();
  health_->on_host_checked(link.index, now_, link.due.nudge);
}

void Session::shrink_at_rest() {
  const std::uint64_t usage = exchange_.usage();
  if (usage - usage_shrunk_ < kShrinkUsageMin) return;
  if (std::exchange(usage_seen_, usage) != usage) shrink_at_ = now_ + kShrinkAfter;
  if (!policy::due(shrink_at_, now_, deadline_)) return;
  exchange_.shrink();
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
    if (link && link->doomed) drop(*link, Error(std::move(*link->doomed)));
  }
  std::erase_if(fencing_, [this](const auto& link) {
    if (link->state == Link::State::kFenced) {
      if (link->path->may_have_lost_puts()) lossy_epoch_ = std::max(lossy_epoch_, link->live_epoch);
    } else if (link->fence_limit.has_run_out(now_)) {
      // Nothing may be replayed while a late packet can land.
      if (link->used) {
        end(timed_out("a failed device could not be stopped within ",
                      setup_.health.session_timeout));
      }
      link->path->give_up_fence();
    } else {
      return false;
    }
    if (link.get() == carrier_) {
      exchange_.transfers().on_fenced();
      carrier_ = nullptr;
    }
    return true;
  });
}

void Session::drop(Link& link, const Error& why) {
  if (&link == active_ && !ending()) {
    note_leaving();
    phase_ = Phase::kWaiting;
    cause_ = access_error_                    ? Cause::kAccessError
             : why.code == Errc::kUnreachable ? Cause::kSilence
                                              : Cause::kError;
    if (access_error_ && &link == carrier_ && link.traits.dials_quickly) {
      redial_path_ = link.index;
      redial_until_ = now_ + kRedialWait;
    }
  }
  health_->on_down(link.index);
  steering_->on_down(link.index);
  fence(link, FenceWhen::kNow);
  owner_.on_link_down(link.index, why);
  attend();
}

void Session::fence(Link& link, FenceWhen when) {
  if (&link == active_) active_ = nullptr;
  if (&link == draining_) {
    draining_ = nullptr;
    drain_until_ = kNever;
  }
  link.state = Link::State::kFencing;
  link.fence_limit = {now_, std::max(setup_.health.session_timeout, kFenceLimitMin)};
  fencing_.push_back(std::move(links_[link.index]));
  link.path->fence(when);
}

// Best effort: a peer that misses it finds the session gone when it asks.
void Session::say_goodbye() {
  const Goodbye goodbye = std::exchange(goodbye_, Goodbye::kNone);
  for (const auto& link : links_) {
    if (!link) continue;
    const bool in_order = goodbye == Goodbye::kOwedInOrder && link.get() == active_;
    const bool owed = goodbye == Goodbye::kOwed || in_order;
    const bool sent = owed && !link->doomed && send_frame(*link->path, exchange_.bye(error_.code));
    if (sent) link->path->flush();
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
    exchange_.end(error_.code == Errc::kOk, keep_messages_);
    phase_ = Phase::kEnded;
  }
  if (phase_ == Phase::kEnded && exchange_.exhausted()) {
    events_.emit(Event::Kind::kClosed, error_.code);
    phase_ = Phase::kClosed;
  }
}

}  // namespace dts::core
