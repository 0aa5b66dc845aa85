#include "dts/cm/liveness_query.h"

#include <algorithm>

#include "dts/cm/peer_cache.h"

namespace dts::runtime {
namespace {

constexpr Duration kCheckInterval = std::chrono::milliseconds(400);
// Software that is running answers sooner than this.
constexpr Duration kHeldMin = std::chrono::milliseconds(100);

}  // namespace

LivenessQuery::LivenessQuery(WorkerResources& resources, const SessionParams& params, bool leads,
                             std::shared_ptr<const PortCheck> port_check, Callback callback)
    : resources_(resources),
      secret_(params.secret),
      session_(session_id(params.secret, !leads)),
      port_check_(std::move(port_check)),
      callback_(std::move(callback)),
      timer_(resources.reactor(), [this] { on_timer(); }) {
  if (params.peer_listen_port.empty()) return;
  const AddressPair listen_port{.remote = params.peer_listen_port};
  targets_.push_back({{}, listen_port, !port_check_});
  for (const Path& path : params.paths) {
    if (!leads || path.transport != TransportKind::kTcp || !path.possible()) continue;
    const bool has_answered = std::ranges::count(path.pairs, path.last_pair) != 0;
    const AddressPair& pair = has_answered ? path.last_pair : path.pairs.front();
    if (pair != listen_port) targets_.push_back({path.spec, pair, has_answered});
  }
  timer_.arm(resources.now());
}

void LivenessQuery::on_timer() {
  const TimePoint now = resources_.now();
  timer_.arm(now + std::min(kCheckInterval, resources_.config().session_timeout / 4));
  const bool asks_again = now >= ask_again_at_;
  if (asks_again) ask_again_at_ = now + kDialTimeout;
  bool held = false;
  for (Target& target : targets_) {
    const Duration age = now - target.asked_at;
    const bool is_held = target.dial && age >= kHeldMin && target.dial->host_answers();
    // A paused peer's accept queue keeps every ASK until the queue is full. So a dial that has a
    // place there is never replaced. It is noted in the peer cache, for the connections whose dials
    // find the queue full.
    if (is_held) peer_cache::note_paused(target.addresses.remote, now);
    held |= is_held || peer_cache::is_paused(target.addresses.remote, now);
    if (!is_held && asks_again) ask(target);
  }
  if (std::exchange(paused_, held) || held)
    callback_(held ? PeerStatus::kPaused : PeerStatus::kSilent);
}

void LivenessQuery::ask(Target& target) {
  // A new number each time, so that an old answer cannot be played back.
  target.request = {RequestKind::kAsk, session_, 0, random_u64()};
  target.refused = false;
  target.asked_at = resources_.now();
  target.dial.reset();
  auto dial = resources_.tcp().dial(
      target.spec, target.addresses.local, target.addresses.remote, target.request.encode(secret_),
      [this, &target](const auto& dialled) { on_answer(target, dialled); });
  if (!dial) return on_answer(target, dial.error());
  target.dial = std::move(*dial);
}

void LivenessQuery::on_answer(Target& target, const Result<transport::DialResult>& dialled) {
  const bool unknown = dialled && reply_of(dialled->answer) == Reply::kUnknownSession;
  const bool alive = dialled && same_bytes(dialled->answer, target.request.yes(secret_));
  target.has_answered |= alive;
  target.refused = unknown || dialled.code() == Errc::kRefused;
  if (alive) {
    callback_(PeerStatus::kAlive);
  } else if (unknown && &target == &targets_.front()) {
    callback_(PeerStatus::kRestarted);
  } else if (is_refused_everywhere()) {
    callback_(PeerStatus::kRefused);
  }
  target.dial.reset();
  if (alive ||
      std::ranges::none_of(targets_, [](const auto& each) { return each.dial != nullptr; })) {
    ask_again_at_ = std::min(ask_again_at_, resources_.now() + backoff_.next());
    timer_.arm(std::min(timer_.due(), ask_again_at_));
  }
}

bool LivenessQuery::is_refused_everywhere() const {
  bool any = false;
  for (const Target& target : targets_) {
    const bool checked = &target == &targets_.front() && port_check_ && port_check_->has_answered();
    if (!target.has_answered && !checked) continue;
    if (!target.refused) return false;
    any = true;
  }
  return any;
}

}  // namespace dts::runtime
