#include "dts/runtime/dialler.h"

#include <utility>

namespace dts::runtime {

Dialler::Dialler(Site& site, Agreement& agreement, std::size_t path, Callback callback)
    : site_(site),
      secret_(agreement.secret),
      route_(agreement.routes[path]),
      path_(path),
      callback_(std::move(callback)),
      timer_(site.reactor(), [this] { on_timer(); }) {}

void Dialler::on_link_down() {
  // A link that dies as soon as it is made counts as a failed try.
  if (site_.now() - joined_at_ > kDialTimeout) backoff_.reset();
  timer_.arm(site_.now() + backoff_.next());
}

void Dialler::on_timer() {
  if (dial_) return failed({Errc::kTimedOut, "no answer from " + route_.remote.to_string()});
  const Claim claim{TicketKind::kJoin, session_id(secret_, false), static_cast<std::uint8_t>(path_),
                    ++route_.generation};
  auto dial = site_.driver(route_.transport)
                  .dial(route_.spec, route_.local, route_.remote, claim.encode(secret_),
                        [this, claim](Result<transport::Dialled> dialled) {
                          on_dialled(Claim(claim), std::move(dialled));
                        });
  if (!dial) return failed(dial.error());
  dial_ = std::move(*dial);
  site_.reactor().update_now();  // The first dial opens the device, which can be slow.
  timer_.arm(site_.now() + kDialTimeout);
}

void Dialler::on_dialled(const Claim& claim, Result<transport::Dialled> dialled) {
  if (!dialled) return failed(dialled.error());
  if (!dialled->path || !same_bytes(dialled->answer, claim.yes(secret_))) {
    return failed({Errc::kRefused, std::string(describe(reply_of(dialled->answer)))});
  }
  dial_.reset();
  timer_.cancel();
  joined_at_ = site_.now();
  callback_(std::move(dialled->path));
}

void Dialler::failed(const Error& why) {
  route_.problem = why;
  dial_.reset();
  // A try that timed out proves nothing, and has done its waiting.
  const bool timed_out = why.code == Errc::kTimedOut;
  has_failed_ |= !timed_out;
  timer_.arm(site_.now() + (timed_out ? Duration() : backoff_.next()));
  callback_(nullptr);
}

}  // namespace dts::runtime
