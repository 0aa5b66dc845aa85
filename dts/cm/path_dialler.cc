#include "dts/cm/path_dialler.h"

#include <algorithm>
#include <utility>

#include "base/out_of_memory.h"

namespace dts::runtime {
namespace {

constexpr Duration kOfferInterval = std::chrono::seconds(3);
// The path is offered again after this many dials, in case the addresses have changed.
constexpr unsigned kTriesPerOffer = 4;

}  // namespace

// Running out of memory counts as a failed dial, unless the session already has the new link.
template <typename Work>
void PathDialler::guarded(Work work) {
  if (if_memory_allows(work) || session_.has_link(index_)) return;
  path_.problem = out_of_memory();
  try_again(Errc::kExhausted);
}

PathDialler::PathDialler(WorkerResources& resources, SessionParams& params, core::Session& session,
                         std::size_t index, Callback callback)
    : resources_(resources),
      params_(params),
      session_(session),
      secret_(params.secret),
      path_(params.paths[index]),
      index_(index),
      callback_(std::move(callback)),
      was_impossible_(!path_.possible()),
      timer_(resources.reactor(), [this] { guarded([this] { on_timer(); }); }) {
  // The configs cannot change, but a device or an address may yet appear.
  if (session.has_link(index) || path_.problem.code == Errc::kConfig) return;
  timer_.arm(resources.now() + (path_.possible() ? Duration() : kOfferInterval));
}

void PathDialler::on_link_down(Duration delay) {
  if (session_.awaits_redial(index_)) return timer_.arm(resources_.now());
  // A link that dies as soon as it is made counts as a failed try.
  if (resources_.now() - joined_at_ > kDialTimeout) backoff_.reset();
  if (delay > Duration()) {
    delay += Duration(random_u64() % static_cast<std::uint64_t>(delay.count()));
  }
  timer_.arm(resources_.now() + backoff_.next() + delay);
}

void PathDialler::on_fault_healed() {
  if (session_.has_link(index_) || dial_ || !path_.possible()) return;
  timer_.arm(std::min(timer_.due(), resources_.now() + backoff_.next()));
}

void PathDialler::on_timer() {
  if (dial_) return failed({Errc::kTimedOut, "no answer from " + pair_.remote.to_string()});
  if (!path_.possible()) {
    offer_again();
    return timer_.arm(resources_.now() + kOfferInterval);
  }
  if (path_.cut) return;
  if (++tries_ % kTriesPerOffer == 0) offer_again();
  pair_ = next_pair();
  const SessionRequest request{RequestKind::kJoin, session_id(secret_, false),
                               static_cast<std::uint8_t>(index_), ++path_.generation};
  auto dial = resources_.transport_worker(path_.transport)
                  .dial(path_.spec, pair_.local, pair_.remote, request.encode(secret_),
                        [this, request](Result<transport::DialResult> dialled) {
                          // The request is copied, because on_dialled() destroys this callback.
                          guarded([&] { on_dialled(SessionRequest(request), std::move(dialled)); });
                        });
  if (!dial) return failed(dial.error());
  dial_ = std::move(*dial);
  resources_.reactor().update_now();  // The first dial opens the device, which can be slow.
  timer_.arm(resources_.now() + dial_limit());
}

// Pairs take turns, but the pair of the latest link is the most likely to work and gets most dials.
AddressPair PathDialler::next_pair() {
  const std::vector<AddressPair>& pairs = path_.pairs;
  const bool has_worked = std::ranges::count(pairs, path_.last_pair) != 0;
  if (has_worked && (tries_ == 1 || tries_ % kTriesPerOffer != 1)) return path_.last_pair;
  return pairs[other_pairs_tried_++ % pairs.size()];
}

// Whether the latest dial used the best pair or the one that last worked. Only such a dial's error
// is shown as the path's problem.
bool PathDialler::is_preferred() const {
  return !path_.possible() || pair_ == path_.pairs.front() || pair_ == path_.last_pair;
}

// A short limit finds a healed path or a good pair sooner, but a slow peer must get through too.
Duration PathDialler::dial_limit() const {
  const auto* active = session_.active();
  const bool first_pass = path_.pairs.size() > 1 && tries_ <= path_.pairs.size();
  if (first_pass && path_.last_pair.remote.empty()) return kDialTimeout / (tries_ == 1 ? 2 : 4);
  if (active == nullptr || session_.detector().round_trip(active->index) > kDialTimeout / 16) {
    return kDialTimeout;
  }
  return kDialTimeout / (tries_ == 1 && joined_at_ != TimePoint() ? 8 : 2);
}

void PathDialler::on_dialled(const SessionRequest& request, Result<transport::DialResult> dialled) {
  if (!dialled) return failed(dialled.error());
  if (!dialled->link || !same_bytes(dialled->answer, request.yes(secret_))) {
    return failed({Errc::kRefused, std::string(describe(reply_of(dialled->answer)))});
  }
  dial_.reset();
  timer_.cancel();
  joined_at_ = resources_.now();
  tries_ = 0;
  path_.last_pair = pair_;
  callback_(std::move(dialled->link));
}

void PathDialler::offer_again() {
  offered_ = offer_path(resources_, params_, path_);
  if (offered_.problem.code != Errc::kOk || offered_.at_handshake) return;
  session_.send_note(PathUpdate{static_cast<std::uint8_t>(index_), offered_}.encode());
}

void PathDialler::on_answer(const PathParams& answer) {
  if (session_.has_link(index_) || offered_.addresses.empty()) return;
  const std::vector<AddressPair> before = path_.pairs;
  accept_answer(offered_, answer, params_, path_);
  if (path_.pairs == before || std::ranges::count(path_.pairs, pair_) != 0) return;
  other_pairs_tried_ = 0;
  dial_.reset();
  timer_.arm(resources_.now());
}

void PathDialler::failed(const Error& why) {
  if (is_preferred()) path_.problem = path_.with_selection_note(why);
  if (why.code == Errc::kTimedOut || why.code == Errc::kUnreachable) {
    peer_cache::note_reachable(pair_.remote, path_.transport, false, resources_.now());
  }
  try_again(why.code);
}

// A dial that timed out is not counted as a refusal, and needs no backoff because it has already
// waited. A shortage of local resources would stop every pair, so it counts against all of them.
void PathDialler::try_again(Errc why) {
  const bool timed_out = why == Errc::kTimedOut;
  dial_.reset();
  refusals_ += timed_out ? 0 : why == Errc::kExhausted ? path_.pairs.size() : 1;
  const bool has_untried =
      why != Errc::kExhausted && path_.last_pair.remote.empty() && tries_ < path_.pairs.size();
  timer_.arm(resources_.now() + (timed_out || has_untried ? Duration() : backoff_.next()));
  callback_(nullptr);
}

}  // namespace dts::runtime
