#include "dts/cm/inquiry.h"

#include <algorithm>

#include "dts/cm/peer_cache.h"

namespace dts::runtime {
namespace {

constexpr Duration kLookInterval = std::chrono::milliseconds(400);
// Software that is running answers sooner than this.
constexpr Duration kHeldMin = std::chrono::milliseconds(100);

}  // namespace

Inquiry::Inquiry(Site& site, const Agreement& agreement, bool leads,
                 std::shared_ptr<const PortCheck> door_check, Callback callback)
    : site_(site),
      secret_(agreement.secret),
      session_(session_id(agreement.secret, !leads)),
      door_check_(std::move(door_check)),
      callback_(std::move(callback)),
      timer_(site.reactor(), [this] { on_timer(); }) {
  if (agreement.peer_door.empty()) return;
  const AddressPair door{.remote = agreement.peer_door};
  questions_.push_back({{}, door, !door_check_});
  for (const Route& route : agreement.routes) {
    if (!leads || route.transport != TransportKind::kTcp || !route.possible()) continue;
    const bool has_answered = std::ranges::count(route.pairs, route.linked) != 0;
    const AddressPair& pair = has_answered ? route.linked : route.pairs.front();
    if (pair != door) questions_.push_back({route.spec, pair, has_answered});
  }
  timer_.arm(site.now());
}

void Inquiry::on_timer() {
  const TimePoint now = site_.now();
  timer_.arm(now + std::min(kLookInterval, site_.config().session_timeout / 4));
  const bool asks_again = now >= ask_again_at_;
  if (asks_again) ask_again_at_ = now + kDialTimeout;
  bool held = false;
  for (Question& question : questions_) {
    const Duration age = now - question.asked_at;
    const bool is_held = question.dial && age >= kHeldMin && question.dial->host_answers();
    // A paused peer's accept queue keeps every question until it is full. So one that has a place
    // is never replaced, and speaks for those that find none.
    if (is_held) peer_cache::note_paused(question.addresses.remote, now);
    held |= is_held || peer_cache::is_paused(question.addresses.remote, now);
    if (!is_held && asks_again) ask(question);
  }
  if (std::exchange(paused_, held) || held) callback_(held ? Finding::kPaused : Finding::kSilent);
}

void Inquiry::ask(Question& question) {
  // A new number each time, so that an old answer cannot be played back.
  question.claim = {TicketKind::kAsk, session_, 0, random_u64()};
  question.refused = false;
  question.asked_at = site_.now();
  question.dial.reset();
  auto dial =
      site_.tcp().dial(question.spec, question.addresses.local, question.addresses.remote,
                       question.claim.encode(secret_),
                       [this, &question](const auto& dialled) { on_answer(question, dialled); });
  if (!dial) return on_answer(question, dial.error());
  question.dial = std::move(*dial);
}

void Inquiry::on_answer(Question& question, const Result<transport::Dialled>& dialled) {
  const bool unknown = dialled && reply_of(dialled->answer) == Reply::kUnknownSession;
  const bool alive = dialled && same_bytes(dialled->answer, question.claim.yes(secret_));
  question.has_answered |= alive;
  question.refused = unknown || dialled.code() == Errc::kRefused;
  if (alive) {
    callback_(Finding::kAlive);
  } else if (unknown && &question == &questions_.front()) {
    callback_(Finding::kRestarted);
  } else if (is_refused_everywhere()) {
    callback_(Finding::kRefused);
  }
  question.dial.reset();
  if (alive || std::ranges::none_of(questions_, [](const auto& q) { return q.dial != nullptr; })) {
    ask_again_at_ = std::min(ask_again_at_, site_.now() + backoff_.next());
    timer_.arm(std::min(timer_.due(), ask_again_at_));
  }
}

bool Inquiry::is_refused_everywhere() const {
  bool any = false;
  for (const Question& question : questions_) {
    const bool checked =
        &question == &questions_.front() && door_check_ && door_check_->has_answered();
    if (!question.has_answered && !checked) continue;
    if (!question.refused) return false;
    any = true;
  }
  return any;
}

}  // namespace dts::runtime
