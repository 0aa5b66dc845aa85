#include "dts/cm/dialler.h"

#include <algorithm>
#include <utility>

#include "base/out_of_memory.h"

namespace dts::runtime {
namespace {

constexpr Duration kOfferInterval = std::chrono::seconds(3);
// Every so many tries, in case the addresses have changed.
constexpr unsigned kTriesPerOffer = 4;

}  // namespace

Dialler::Dialler(Site& site, Agreement& agreement, core::Session& session, std::size_t path,
                 Callback callback)
    : site_(site),
      agreement_(agreement),
      session_(session),
      secret_(agreement.secret),
      route_(agreement.routes[path]),
      path_(path),
      callback_(std::move(callback)),
      was_impossible_(!route_.possible()),
      timer_(site.reactor(), [this] { on_timer(); }) {
  // The configs cannot change, but a device or an address may yet appear.
  if (session.has_link(path) || route_.problem.code == Errc::kConfig) return;
  timer_.arm(site.now() + (route_.possible() ? Duration() : kOfferInterval));
}

void Dialler::on_link_down() {
  if (session_.awaits_redial(path_)) return timer_.arm(site_.now());
  // A link that dies as soon as it is made counts as a failed try.
  if (site_.now() - joined_at_ > kDialTimeout) backoff_.reset();
  timer_.arm(site_.now() + backoff_.next());
}

void Dialler::on_mended() {
  if (session_.has_link(path_) || dial_ || !route_.possible()) return;
  timer_.arm(std::min(timer_.due(), site_.now() + backoff_.next()));
}

void Dialler::on_timer() try {
  if (dial_) return failed({Errc::kTimedOut, "no answer from " + pair_.remote.to_string()});
  if (!route_.possible()) {
    offer_again();
    return timer_.arm(site_.now() + kOfferInterval);
  }
  if (route_.cut) return;
  if (++tries_ % kTriesPerOffer == 0) offer_again();
  pair_ = next_pair();
  const Claim claim{TicketKind::kJoin, session_id(secret_, false), static_cast<std::uint8_t>(path_),
                    ++route_.generation};
  auto dial = site_.driver(route_.transport)
                  .dial(route_.spec, pair_.local, pair_.remote, claim.encode(secret_),
                        [this, claim](Result<transport::Dialled> dialled) {
                          on_dialled(Claim(claim), std::move(dialled));
                        });
  if (!dial) return failed(dial.error());
  dial_ = std::move(*dial);
  site_.reactor().update_now();  // The first dial opens the device, which can be slow.
  timer_.arm(site_.now() + dial_limit());
} catch (const std::bad_alloc&) {
  on_out_of_memory();
}

// Pairs take turns. But one that has worked is most likely to work again, and gets most tries.
AddressPair Dialler::next_pair() {
  const std::vector<AddressPair>& pairs = route_.pairs;
  const bool has_worked = std::ranges::count(pairs, route_.linked) != 0;
  if (has_worked && (tries_ == 1 || tries_ % kTriesPerOffer != 1)) return route_.linked;
  return pairs[other_pairs_tried_++ % pairs.size()];
}

// Whether the latest try speaks for the path.
bool Dialler::is_preferred() const {
  return !route_.possible() || pair_ == route_.pairs.front() || pair_ == route_.linked;
}

// A short limit finds a healed path or a good pair sooner, but a slow peer must get through too.
Duration Dialler::dial_limit() const {
  const auto* active = session_.active();
  const bool first_pass = route_.pairs.size() > 1 && tries_ <= route_.pairs.size();
  if (first_pass && route_.linked.remote.empty()) return kDialTimeout / (tries_ == 1 ? 2 : 4);
  if (active == nullptr || session_.health().round_trip(active->index) > kDialTimeout / 16) {
    return kDialTimeout;
  }
  return kDialTimeout / (tries_ == 1 && joined_at_ != TimePoint() ? 8 : 2);
}

void Dialler::on_dialled(const Claim& claim, Result<transport::Dialled> dialled) try {
  if (!dialled) return failed(dialled.error());
  if (!dialled->path || !same_bytes(dialled->answer, claim.yes(secret_))) {
    return failed({Errc::kRefused, std::string(describe(reply_of(dialled->answer)))});
  }
  dial_.reset();
  timer_.cancel();
  joined_at_ = site_.now();
  tries_ = 0;
  route_.linked = pair_;
  callback_(std::move(dialled->path));
} catch (const std::bad_alloc&) {
  on_out_of_memory();
}

void Dialler::offer_again() {
  offered_ = offer_path(site_, agreement_, route_);
  if (offered_.problem.code != Errc::kOk || offered_.at_meeting) return;
  session_.send_note(PathNote{static_cast<std::uint8_t>(path_), offered_}.encode());
}

void Dialler::on_answer(const PathTerms& answer) {
  if (session_.has_link(path_) || offered_.addresses.empty()) return;
  const std::vector<AddressPair> before = route_.pairs;
  settle_path(offered_, answer, agreement_, route_);
  if (route_.pairs == before || std::ranges::count(route_.pairs, pair_) != 0) return;
  other_pairs_tried_ = 0;
  dial_.reset();
  timer_.arm(site_.now());
}

void Dialler::failed(const Error& why) {
  if (is_preferred()) route_.problem = route_.with_pin(why);
  if (why.code == Errc::kTimedOut || why.code == Errc::kUnreachable) {
    peer_cache::note_reachable(pair_.remote, route_.transport, false, site_.now());
  }
  try_again(why.code);
}

void Dialler::on_out_of_memory() {
  if (session_.has_link(path_)) return;
  route_.problem = out_of_memory();
  try_again(Errc::kExhausted);
}

// A try that timed out proves nothing, and has done its waiting. A shortage would stop every pair.
void Dialler::try_again(Errc why) {
  const bool timed_out = why == Errc::kTimedOut;
  dial_.reset();
  refusals_ += timed_out ? 0 : why == Errc::kExhausted ? route_.pairs.size() : 1;
  const bool has_untried =
      why != Errc::kExhausted && route_.linked.remote.empty() && tries_ < route_.pairs.size();
  timer_.arm(site_.now() + (timed_out || has_untried ? Duration() : backoff_.next()));
  callback_(nullptr);
}

}  // namespace dts::runtime
