// Matches the two ends' paths, and picks the pair of addresses for each.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dts/cm/address_pairs.h"
#include "dts/cm/doors.h"
#include "dts/cm/peer_cache.h"
#include "dts/cm/site.h"
#include "dts/cm/terms.h"

namespace dts::runtime {

// One path of one connection. Both ends hold them in the leader's order.
struct Route {
  std::string name;
  TransportKind transport = TransportKind::kTcp;
  const PathConfig* config = nullptr;  // Null if this end has no such path.
  transport::PathSpec spec;
  // The leader's ways to dial it, best first. None when the path cannot be had.
  std::vector<AddressPair> pairs;
  std::vector<InterfaceAddress> offered;     // By the leader.
  std::vector<std::shared_ptr<Door>> doors;  // The follower's listeners.
  bool at_meeting = false;                   // The follower's side is the address of the meeting.
  AddressPair linked;                        // Of its latest link, if it has had one.
  Error problem;                             // Why it has no link.
  std::uint64_t generation = 0;              // Of the newest dial.
  bool cut = false;                          // By a drill, so that no dial over it may succeed.
  std::string pin;                           // The pinned GID, if any, and the other choices.

  bool possible() const { return !pairs.empty() || !doors.empty() || at_meeting; }
  // A wrong pin shows only as a peer out of reach, so such an error must name it.
  Error with_pin(const Error& error) const { return {error.code, error.message + pin}; }
};

// What a handshake settles.
struct Agreement {
  Key secret{};
  core::Limits peer_limits;
  Address local;
  Address peer;
  Address peer_door;               // Empty if the peer cannot be asked.
  std::shared_ptr<Door> door;      // Where the peer asks this end.
  std::shared_ptr<Door> listener;  // The follower's, unless the socket was adopted.
  Address named;  // What the leader's application dialled, if the peers met at an alternate of it.
  Alternates alternates;  // The leader's: where else that listener can be met.
  std::optional<TransportKind> require;
  std::vector<Route> routes;
  std::optional<std::size_t> meeting_route;  // The meeting's socket becomes this path's link.
};

std::optional<std::size_t> find_route(const std::vector<Route>& routes, std::string_view name);
core::Limits limits_of(const Config& config);

// Each fills in `agreement`, whose `local` and `peer` must be set. The follower's `door` and
// `listener` are set if the peer dialled it.
Terms make_offer(Site& site, Doors& doors, Agreement& agreement);
Result<Terms> answer_offer(Site& site, Doors& doors, const Terms& offer, Agreement& agreement);
Result<> accept_welcome(const Terms& offer, const Terms& welcome, Agreement& agreement);

// The same three steps for one path. They can be repeated while the connection lives.
PathTerms offer_path(const Site& site, const Agreement& agreement, Route& route);
enum class Offer : std::uint8_t { kFirst, kRepeated };
PathTerms answer_path(Site& site, Doors& doors, const Agreement& agreement,
                      const PathTerms& offered, Offer which, Route& route);
void settle_path(const PathTerms& offered, const PathTerms& answer, const Agreement& agreement,
                 Route& route);

// "a: why; b: why", for the routes that `include` picks.
template <typename Include>
std::string list_problems(const std::vector<Route>& routes, Include include) {
  std::string text;
  for (const Route& route : routes) {
    if (!include(route)) continue;
    text += (text.empty() ? "" : "; ") + route.name + ": " + route.problem.message;
  }
  return text;
}

// The error of a connection that has no path to start on.
Error no_path_error(const Agreement& agreement);
bool may_start_on(const Agreement& agreement, const Route& route);

}  // namespace dts::runtime
