#include "dts/cm/protection.h"

namespace dts::runtime {
namespace {

bool shares(const NicSharing& note, std::size_t one, std::size_t other) {
  return (note.paths[one] >> other & 1) != 0;
}

}  // namespace

bool Protection::refresh(NicLookup& nics, const SessionParams& params, core::Session& session,
                         TimePoint now) {
  if (!stale_ || session.active() == nullptr) return false;
  const std::vector<Path>& paths = params.paths;
  NicSharing found;
  for (std::size_t one = 0; one < paths.size(); ++one) {
    for (std::size_t other = 0; other < one; ++other) {
      if (!session.has_link(one) || !session.has_link(other) ||
          !nics.shared_by(paths[one].interface, paths[other].interface, now)) {
        continue;
      }
      found.paths[one] |= 1U << other;
      found.paths[other] |= 1U << one;
    }
  }
  own_ = found;
  has_told_peer_ |= own_ != NicSharing();
  if (has_told_peer_) session.send_note(own_.encode());
  stale_ = false;
  return true;
}

template <typename Test>
bool Protection::any_independent(const core::Session& session, Test test) const {
  if (session.active() == nullptr) return false;
  const std::size_t active = session.active()->index;
  for (std::size_t index = 0; index < session.path_count(); ++index) {
    if (index != active && test(index) && !shares(own_, active, index) &&
        !shares(at_peer_, active, index)) {
      return true;
    }
  }
  return false;
}

bool Protection::is_protected(const core::Session& session) const {
  return any_independent(session,
                         [&](std::size_t index) { return session.has_ready_standby(index); });
}

bool Protection::has_standby(const core::Session& session) const {
  return any_independent(session, [&](std::size_t index) { return session.has_link(index); });
}

std::string Protection::explain_unprotected(const SessionParams& params,
                                            const core::Session& session) const {
  const std::vector<Path>& paths = params.paths;
  const std::size_t active = session.active()->index;
  std::string causes;
  for (std::size_t index = 0; index < paths.size(); ++index) {
    if (index == active) continue;
    causes += (causes.empty() ? "" : "; ") + paths[index].name + ": ";
    causes += !session.has_link(index) ? paths[index].problem.message
              : shares(own_, active, index)
                  ? "it shares a NIC with " + paths[active].name
                  : "at the peer it shares a NIC with " + paths[active].name;
  }
  return "no standby is ready (" + (causes.empty() ? "the connection has only one path" : causes) +
         ")";
}

}  // namespace dts::runtime
