#include "dts/cm/protection.h"

namespace dts::runtime {
namespace {

bool shares(const SharingNote& note, std::size_t one, std::size_t other) {
  return (note.paths[one] >> other & 1) != 0;
}

}  // namespace

bool Protection::refresh(Nics& nics, const Agreement& agreement, core::Session& session,
                         TimePoint now) {
  if (!stale_ || session.active() == nullptr) return false;
  const std::vector<Route>& routes = agreement.routes;
  SharingNote found;
  for (std::size_t one = 0; one < routes.size(); ++one) {
    for (std::size_t other = 0; other < one; ++other) {
      if (!session.has_link(one) || !session.has_link(other) ||
          !nics.shared_by(nics.interface_of(routes[one], now),
                          nics.interface_of(routes[other], now), now)) {
        continue;
      }
      found.paths[one] |= 1U << other;
      found.paths[other] |= 1U << one;
    }
  }
  own_ = found;
  has_told_peer_ |= own_ != SharingNote();
  if (has_told_peer_) session.send_note(own_.encode());
  stale_ = false;
  return true;
}

template <typename Test>
bool Protection::any_independent(const core::Session& session, Test test) const {
  if (session.active() == nullptr) return false;
  const std::size_t active = session.active()->index;
  for (std::size_t path = 0; path < session.path_count(); ++path) {
    if (path != active && test(path) && !shares(own_, active, path) &&
        !shares(at_peer_, active, path)) {
      return true;
    }
  }
  return false;
}

bool Protection::holds(const core::Session& session) const {
  return any_independent(session,
                         [&](std::size_t path) { return session.has_ready_standby(path); });
}

bool Protection::has_standby(const core::Session& session) const {
  return any_independent(session, [&](std::size_t path) { return session.has_link(path); });
}

std::string Protection::why_not(const Agreement& agreement, const core::Session& session) const {
  const std::vector<Route>& routes = agreement.routes;
  const std::size_t active = session.active()->index;
  std::string causes;
  for (std::size_t path = 0; path < routes.size(); ++path) {
    if (path == active) continue;
    causes += (causes.empty() ? "" : "; ") + routes[path].name + ": ";
    causes += !session.has_link(path) ? routes[path].problem.message
              : shares(own_, active, path)
                  ? "it shares a NIC with " + routes[active].name
                  : "at the peer it shares a NIC with " + routes[active].name;
  }
  return "no standby is ready (" + (causes.empty() ? "the connection has only one path" : causes) +
         ")";
}

}  // namespace dts::runtime
