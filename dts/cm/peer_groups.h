// Groups a worker's connections by peer host and path, so that they can share evidence.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "dts/cm/paths.h"
#include "dts/core/session.h"
#include "policy/shared_path_state.h"

namespace dts::runtime {

struct PeerGroup {
  policy::SharedPathState context;
  std::map<core::Session*, core::PathIndex> members;
  TimePoint alerted_at{};
};
using PeerGroups = std::map<std::pair<std::string, std::string>, PeerGroup>;

// One session's place in the peer group of each of its paths.
class PeerGroupEntry {
 public:
  PeerGroupEntry(PeerGroups& all, const SessionParams& session_params, core::Session& session)
      : PeerGroupEntry(all, session) {
    places_.reserve(session_params.paths.size());
    for (const Path& path : session_params.paths) {
      // A peer could repeat a name, so the place in the order is part of it.
      const auto place =
          all.try_emplace({session_params.peer.host(), std::to_string(places_.size()) + path.name})
              .first;
      ++place->second.context.members;
      places_.push_back(place);
      place->second.members[&session] = places_.size() - 1;
    }
  }
  PeerGroupEntry(const PeerGroupEntry&) = delete;
  PeerGroupEntry& operator=(const PeerGroupEntry&) = delete;
  ~PeerGroupEntry() {
    for (const auto& place : places_) {
      place->second.members.erase(&session_);
      if (--place->second.context.members == 0) all_.erase(place);
    }
  }

  std::vector<policy::SharedPathState*> context() const {
    std::vector<policy::SharedPathState*> each;
    each.reserve(places_.size());
    for (const auto& place : places_) each.push_back(&place->second.context);
    return each;
  }

  // This session's link has died, so idle neighbours probe theirs now, not at their next heartbeat.
  void alert(core::PathIndex path, TimePoint now) const {
    PeerGroup& place = places_[path]->second;
    if (now - place.alerted_at < kAlertInterval) return;
    place.alerted_at = now;
    for (const auto& [session, index] : place.members) {
      if (session != &session_) session->check(index);
    }
  }

 private:
  static constexpr Duration kAlertInterval = std::chrono::milliseconds(500);

  // Once this has returned, the destructor runs even if the other constructor throws.
  PeerGroupEntry(PeerGroups& all, core::Session& session) : all_(all), session_(session) {}

  PeerGroups& all_;
  core::Session& session_;
  std::vector<PeerGroups::iterator> places_;
};

}  // namespace dts::runtime
