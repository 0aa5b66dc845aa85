#include "dts/cm/dial_race.h"

#include <algorithm>

#include "base/out_of_memory.h"

namespace dts::runtime {
namespace {

constexpr Duration kAttemptDelay = std::chrono::milliseconds(250);
// An overloaded listener closes its oldest pending sockets, so a dial that is hung up on is
// repeated.
constexpr unsigned kHangUpsMax = 4;
// Once every named address has refused, the listener is most likely gone.
constexpr Duration kAlternatesWaitAfterRefusal = std::chrono::seconds(1);

}  // namespace

DialRace::DialRace(WorkerResources& resources, Owner& owner, std::span<const Address> addresses)
    : resources_(resources), owner_(owner), timer_(resources.reactor(), [this] {
        if (!if_memory_allows([this] { advance(); })) owner_.on_all_failed(out_of_memory());
      }) {
  std::vector<Attempt> dead;
  const auto add = [&](Attempt attempt) {
    const auto is_same = [&](const Attempt& other) {
      return other.target.address == attempt.target.address;
    };
    if (std::ranges::any_of(attempts_, is_same) || std::ranges::any_of(dead, is_same)) return;
    const bool is_dead = peer_cache::is_unreachable(attempt.target.address, {}, resources.now());
    (is_dead ? dead : attempts_).push_back(std::move(attempt));
  };
  for (const Address& address : addresses) add({{address}});
  for (const Address& address : addresses) {
    const Alternates known = peer_cache::alternates_of(address);
    for (const auto& [interface, pair] : known.endpoints) {
      add({{pair.remote, address, known.listener}, interface, pair.local});
    }
  }
  std::ranges::move(dead, std::back_inserter(attempts_));
}

Result<> DialRace::start() {
  if (!dial_next() && has_failed()) return combined_error();
  timer_.arm(resources_.now());
  return {};
}

void DialRace::resume(const Error& why) {
  Attempt& attempt = *std::exchange(winner_, nullptr);
  timer_.arm(resources_.now());
  on_failed(attempt, why);
}

void DialRace::advance() {
  if (resources_.now() >= next_at_) dial_next();
  if (has_failed()) {
    for (Attempt& attempt : attempts_) attempt.dial.reset();
    return owner_.on_all_failed(combined_error());
  }
  TimePoint due = give_up_at_;
  for (const Attempt& attempt : attempts_) {
    if (!attempt.dial) due = std::min(due, std::max(attempt.retry_at, next_at_));
  }
  timer_.arm(due);
}

// Returns whether a dial has begun.
bool DialRace::dial_next() {
  for (Attempt& attempt : attempts_) {
    if (attempt.dial || resources_.now() < attempt.retry_at) continue;
    auto dial = resources_.tcp().dial({.interface = attempt.interface}, attempt.local,
                                      attempt.target.address, owner_.hello(attempt.target),
                                      [this, &attempt](Result<transport::DialResult> dialled) {
                                        on_dialled(attempt, std::move(dialled));
                                      });
    if (!dial) {
      on_failed(attempt, dial.error());
      continue;
    }
    attempt.dial = std::move(*dial);
    attempt.began_at = resources_.now();
    next_at_ = resources_.now() + kAttemptDelay;
    return true;
  }
  return false;
}

void DialRace::on_dialled(Attempt& attempt, Result<transport::DialResult> dialled) {
  attempt.dial.reset();
  if (!dialled) {
    timer_.arm(resources_.now());
    return on_failed(attempt, dialled.error());
  }
  timer_.cancel();
  for (Attempt& other : attempts_) {
    // An earlier dial that lost the race marks its host unreachable, unless that host's kernel has
    // accepted the dial. Such a host is alive, and only its process is slow.
    if (other.dial && other.began_at < attempt.began_at && !other.dial->host_answers()) {
      peer_cache::note_reachable(other.target.address, TransportKind::kTcp, false,
                                 resources_.now());
    }
    other.dial.reset();
  }
  peer_cache::note_reachable(attempt.target.address, TransportKind::kTcp, true, resources_.now());
  winner_ = &attempt;
  owner_.on_answer(std::move(*dialled), attempt.target);
}

void DialRace::on_failed(Attempt& attempt, const Error& why) {
  if (!if_memory_allows([&] { attempt.error = why; })) attempt.error = out_of_memory();
  const bool again = why.code == Errc::kClosed && ++attempt.hang_ups < kHangUpsMax;
  attempt.retry_at = again ? resources_.now() + backoff_.next() : kNever;
  next_at_ = {};
  if (why.code == Errc::kUnreachable) {
    peer_cache::note_reachable(attempt.target.address, TransportKind::kTcp, false,
                               resources_.now());
  }
  if (std::ranges::all_of(attempts_, [](const Attempt& each) {
        const bool refused = each.retry_at == kNever && each.error.code != Errc::kUnreachable;
        return refused || each.target.listener != 0;
      })) {
    give_up_at_ = std::min(give_up_at_, resources_.now() + kAlternatesWaitAfterRefusal);
  }
}

bool DialRace::has_failed() const {
  return resources_.now() >= give_up_at_ || std::ranges::all_of(attempts_, [](const Attempt& each) {
           return each.retry_at == kNever;
         });
}

// The error mentions only the addresses that the application named. Its code is the most telling
// one: a specific failure ranks above a refusal or a silence.
Error DialRace::combined_error() const {
  Error all;
  for (const Attempt& attempt : attempts_) {
    if (attempt.target.listener != 0) continue;
    if (all.code == Errc::kOk || all.code == Errc::kUnreachable || all.code == Errc::kRefused) {
      all.code = attempt.error.code;
    }
    all.message += (all.message.empty() ? "" : "; ") + attempt.error.message;
  }
  return all;
}

}  // namespace dts::runtime
