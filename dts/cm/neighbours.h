// Groups a worker's connections by peer host and path, so that they can share evidence.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "dts/core/session.h"
#include "dts/cm/routes.h"
#include "policy/commons.h"

namespace dts::runtime {

struct Neighbourhood {
  policy::Commons commons;
  std::map<core::Session*, core::PathIndex> members;
  TimePoint alerted_at{};
};
using Neighbourhoods = std::map<std::pair<std::string, std::string>, Neighbourhood>;

// One session's place in the neighbourhood of each of its paths.
class Membership {
 public:
  Membership(Neighbourhoods& all, const Agreement& agreement, core::Session& session)
      : Membership(all, session) {
    places_.reserve(agreement.routes.size());
    for (const Route& route : agreement.routes) {
      // A peer could repeat a name, so the place in the order is part of it.
      const auto place =
          all.try_emplace({agreement.peer.host(), std::to_string(places_.size()) + route.name})
              .first;
      ++place->second.commons.members;
      places_.push_back(place);
      place->second.members[&session] = places_.size() - 1;
    }
  }
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership() {
    for (const auto& place : places_) {
      place->second.members.erase(&session_);
      if (--place->second.commons.members == 0) all_.erase(place);
    }
  }

  std::vector<policy::Commons*> commons() const {
    std::vector<policy::Commons*> each;
    each.reserve(places_.size());
    for (const auto& place : places_) each.push_back(&place->second.commons);
    return each;
  }

  // This session's link has died, so idle neighbours probe theirs now, not at their next heartbeat.
  void alert(core::PathIndex path, TimePoint now) const {
    Neighbourhood& place = places_[path]->second;
    if (now - place.alerted_at < kAlertInterval) return;
    place.alerted_at = now;
    for (const auto& [session, index] : place.members) {
      if (session != &session_) session->check(index);
    }
  }

 private:
  static constexpr Duration kAlertInterval = std::chrono::milliseconds(500);

  // Once this has returned, the destructor runs even if the other constructor throws.
  Membership(Neighbourhoods& all, core::Session& session) : all_(all), session_(session) {}

  Neighbourhoods& all_;
  core::Session& session_;
  std::vector<Neighbourhoods::iterator> places_;
};

}  // namespace dts::runtime
