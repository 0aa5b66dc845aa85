#include "dts/cm/liveness_query.h"

#include <algorithm>

#include "dts/cm/peer_cache.h"

namespace dts::runtime {
namespace {

constexpr Duration kLookInterval = std::chrono::milliseconds(400);
// Software that is running answers sooner than this.
constexpr Duration kHeldMin = std::chrono::milliseconds(100);

}  // namespace

LivenessQuery::LivenessQuery(WorkerResources& resources, const SessionParams& session_params,
                             bool leads, std::shared_ptr<const PortCheck> listen_port_check,
                             Callback callback)
    : resources_(resources),
      secret_(session_params.secret),
      session_(session_id(session_params.secret, !leads)),
      listen_port_check_(std::move(listen_port_check)),
      callback_(std::move(callback)),
      timer_(resources.reactor(), [this] { on_timer(); }) {
  if (session_params.peer_listen_port.empty()) return;
  const AddressPair listen_port{.remote = session_params.peer_listen_port};
  questions_.push_back({{}, listen_port, !listen_port_check_});
  for (const Path& path : session_params.paths) {
    if (!leads || path.transport != TransportKind::kTcp || !path.possible()) continue;
    const bool has_answered = std::ranges::count(path.pairs, path.linked) != 0;
    const AddressPair& pair = has_answered ? path.linked : path.pairs.front();
    if (pair != listen_port) questions_.push_back({path.spec, pair, has_answered});
  }
  timer_.arm(resources.now());
}

void LivenessQuery::on_timer() {
  const TimePoint now = resources_.now();
  timer_.arm(now + std::min(kLookInterval, resources_.config().session_timeout / 4));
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
  if (std::exchange(paused_, held) || held)
    callback_(held ? PeerStatus::kPaused : PeerStatus::kSilent);
}

void LivenessQuery::ask(Question& question) {
  // A new number each time, so that an old answer cannot be played back.
  question.session_request = {RequestKind::kAsk, session_, 0, random_u64()};
  question.refused = false;
  question.asked_at = resources_.now();
  question.dial.reset();
  auto dial = resources_.tcp().dial(
      question.spec, question.addresses.local, question.addresses.remote,
      question.session_request.encode(secret_),
      [this, &question](const auto& dialled) { on_answer(question, dialled); });
  if (!dial) return on_answer(question, dial.error());
  question.dial = std::move(*dial);
}

void LivenessQuery::on_answer(Question& question, const Result<transport::DialResult>& dialled) {
  const bool unknown = dialled && reply_of(dialled->answer) == Reply::kUnknownSession;
  const bool alive = dialled && same_bytes(dialled->answer, question.session_request.yes(secret_));
  question.has_answered |= alive;
  question.refused = unknown || dialled.code() == Errc::kRefused;
  if (alive) {
    callback_(PeerStatus::kAlive);
  } else if (unknown && &question == &questions_.front()) {
    callback_(PeerStatus::kRestarted);
  } else if (is_refused_everywhere()) {
    callback_(PeerStatus::kRefused);
  }
  question.dial.reset();
  if (alive || std::ranges::none_of(questions_, [](const auto& q) { return q.dial != nullptr; })) {
    ask_again_at_ = std::min(ask_again_at_, resources_.now() + backoff_.next());
    timer_.arm(std::min(timer_.due(), ask_again_at_));
  }
}

bool LivenessQuery::is_refused_everywhere() const {
  bool any = false;
  for (const Question& question : questions_) {
    const bool checked = &question == &questions_.front() && listen_port_check_ &&
                         listen_port_check_->has_answered();
    if (!question.has_answered && !checked) continue;
    if (!question.refused) return false;
    any = true;
  }
  return any;
}

}  // namespace dts::runtime
