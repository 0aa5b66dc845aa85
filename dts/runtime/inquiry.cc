#include "dts/runtime/inquiry.h"

#include <algorithm>
#include <utility>

namespace dts::runtime {

Inquiry::Inquiry(Site& site, const Agreement& agreement, bool leads, Callback callback)
    : site_(site),
      secret_(agreement.secret),
      claim_{TicketKind::kAsk, session_id(agreement.secret, !leads)},
      callback_(std::move(callback)),
      timer_(site.reactor(), [this] { ask_all(); }) {
  if (agreement.peer_door.empty()) return;
  questions_.push_back({.remote = agreement.peer_door});
  for (const Route& route : agreement.routes) {
    if (leads && route.transport == TransportKind::kTcp && route.possible() &&
        !(route.remote == agreement.peer_door && route.local.empty())) {
      questions_.push_back({route.spec, route.local, route.remote});
    }
  }
  timer_.arm(site.now());
}

void Inquiry::ask_all() {
  claim_.generation = random_u64();  // So that an old answer cannot be played back.
  timer_.arm(site_.now() + kDialTimeout);
  for (Question& question : questions_) {
    question.refused = false;
    auto dial =
        site_.tcp().dial(question.spec, question.local, question.remote, claim_.encode(secret_),
                         [this, &question](const auto& dialled) { on_answer(question, dialled); });
    question.dial = dial ? std::move(*dial) : nullptr;
    if (!dial) on_answer(question, dial.error());
  }
}

void Inquiry::on_answer(Question& question, const Result<transport::Dialled>& dialled) {
  const bool unknown = dialled && reply_of(dialled->answer) == Reply::kUnknownSession;
  const bool alive = dialled && same_bytes(dialled->answer, claim_.yes(secret_));
  question.refused = unknown || dialled.code() == Errc::kRefused;
  if (alive) {
    callback_(Finding::kAlive);
  } else if (unknown && &question == &questions_.front()) {
    callback_(Finding::kRestarted);
  } else if (std::ranges::all_of(questions_, &Question::refused)) {
    callback_(Finding::kRefused);
  }
  question.dial.reset();
  if (alive || std::ranges::none_of(questions_, [](const auto& q) { return q.dial != nullptr; })) {
    timer_.arm(std::min(timer_.due(), site_.now() + backoff_.next()));
  }
}

}  // namespace dts::runtime
