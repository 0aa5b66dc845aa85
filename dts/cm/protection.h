// Whether a connection has a ready standby that would outlive the failure of its active path's NIC.
#pragma once

#include <string>

#include "dts/cm/nic_lookup.h"
#include "dts/cm/paths.h"
#include "dts/core/session.h"

namespace dts::runtime {

// Tracks which of a connection's paths share a NIC, at either end. Each end works that out for its
// own host, and sends it to the peer as NicSharing. The connection owns this, and only the worker's
// thread calls it.
class Protection {
 public:
  // Call it after a new link, and after a switch, which can lose the note that was sent to the
  // peer.
  void on_links_changed() { stale_ = true; }
  void on_note(const NicSharing& note) { at_peer_ = note; }
  // Recomputes this end's sharing and tells the peer, if the links have changed. Returns whether
  // they had. Call note_interfaces() first.
  bool refresh(NicLookup& nics, const SessionParams& params, core::Session& session, TimePoint now);

  // Whether a standby is ready, and shares no NIC with the active path.
  bool is_protected(const core::Session& session) const;
  // The same, but the standby need only have a link. Its answer to a heartbeat may be late.
  bool has_standby(const core::Session& session) const;
  std::string explain_unprotected(const SessionParams& params, const core::Session& session) const;

 private:
  template <typename Test>
  bool any_independent(const core::Session& session, Test test) const;

  NicSharing own_;
  NicSharing at_peer_;
  bool stale_ = false;
  bool has_told_peer_ = false;
};

}  // namespace dts::runtime
