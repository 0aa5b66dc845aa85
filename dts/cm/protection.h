// Whether a connection has a ready standby that would outlive the failure of its active path's NIC.
#pragma once

#include <string>

#include "dts/cm/nic_lookup.h"
#include "dts/cm/paths.h"
#include "dts/core/session.h"

namespace dts::runtime {

// Each end works out which of its own paths share a NIC, and tells the other in a note.
class Protection {
 public:
  // After a new link or a switch. A note can be lost in a switch.
  void on_links_changed() { stale_ = true; }
  void on_note(const NicSharing& note) { at_peer_ = note; }
  // Returns whether it had anything to do.
  bool refresh(NicLookup& nics, const SessionParams& params, core::Session& session, TimePoint now);

  bool is_protected(const core::Session& session) const;
  // Whether a standby has a link and a NIC of its own, even if its answer is late.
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
