// Groups a worker's connections by peer host and path, so that they can share evidence.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "dts/cm/paths.h"
#include "dts/core/session.h"
#include "policy/shared_path_state.h"

namespace dts::runtime {

// The sessions of one worker that use the same path to the same host.
struct PeerGroup {
  policy::SharedPathState shared;
  std::map<core::Session*, core::PathIndex> members;
  TimePoint alerted_at{};
  // When a member last lost its link, and how many did so in quick succession up to then.
  TimePoint lost_at{};
  std::uint32_t losses = 0;
};
using PeerGroups = std::map<std::pair<std::string, std::string>, PeerGroup>;

// One session's membership in the peer group of each of its paths. A group is created with its
// first member and erased with its last. The connection owns the entry, and only the worker's
// thread calls it.
class PeerGroupEntry {
 public:
  PeerGroupEntry(PeerGroups& all, const SessionParams& params, core::Session& session)
      : PeerGroupEntry(all, session) {
    groups_.reserve(params.paths.size());
    for (const Path& path : params.paths) {
      // A peer could repeat a name, so the path's index is part of the key.
      const auto group =
          all.try_emplace({params.peer.host(), std::to_string(groups_.size()) + path.name}).first;
      ++group->second.shared.members;
      groups_.push_back(group);
      group->second.members[&session] = groups_.size() - 1;
    }
  }
  PeerGroupEntry(const PeerGroupEntry&) = delete;
  PeerGroupEntry& operator=(const PeerGroupEntry&) = delete;
  ~PeerGroupEntry() {
    for (const auto& group : groups_) {
      group->second.members.erase(&session_);
      if (--group->second.shared.members == 0) all_.erase(group);
    }
  }

  std::vector<policy::SharedPathState*> shared_states() const {
    std::vector<policy::SharedPathState*> each;
    each.reserve(groups_.size());
    for (const auto& group : groups_) each.push_back(&group->second.shared);
    return each;
  }

  // This session's link on `path` has died. Makes the group's other sessions probe their links now,
  // instead of at their next heartbeat, or follow the group's verdict if it has just reached one.
  void alert(core::PathIndex path, TimePoint now) const {
    PeerGroup& group = groups_[path]->second;
    policy::GroupProbe& probe = group.shared.probe;
    const auto reach = [&] {
      return std::pair(probe.has_quorum(), probe.covers_all(group.shared.members));
    };
    const auto reach_before = reach();
    probe.on_verdict();
    if (reach() == reach_before && now - group.alerted_at < kAlertInterval) return;
    group.alerted_at = now;
    for (const auto& [session, index] : group.members) {
      if (session != &session_) session->check(index);
    }
  }

  // This session has lost its link on `path`. Returns how long to put off dialling it again: when
  // many members lose theirs together, the dials would hold up the switches of the rest.
  Duration note_loss(core::PathIndex path, TimePoint now) const {
    PeerGroup& group = groups_[path]->second;
    if (now - std::exchange(group.lost_at, now) > kLossGapMax) group.losses = 0;
    if (++group.losses <= policy::kLargeGroup) return {};
    // With no other link, only a dial can end this session's stall.
    for (core::PathIndex other = 0; other < groups_.size(); ++other) {
      if (session_.has_link(other)) {
        return std::min(group.shared.members * kRedialDelayPerMember, kRedialDelayMax);
      }
    }
    return {};
  }

 private:
  static constexpr Duration kLossGapMax = std::chrono::milliseconds(100);
  static constexpr Duration kRedialDelayPerMember = std::chrono::microseconds(200);
  static constexpr Duration kRedialDelayMax = std::chrono::milliseconds(400);
  static constexpr Duration kAlertInterval = std::chrono::milliseconds(500);

  // The public constructor delegates to this one, so that the destructor runs if its body throws.
  PeerGroupEntry(PeerGroups& all, core::Session& session) : all_(all), session_(session) {}

  PeerGroups& all_;
  core::Session& session_;
  std::vector<PeerGroups::iterator> groups_;
};

}  // namespace dts::runtime
