// Which path a connection is on and why, for its info and the log.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "dts/cm/paths.h"
#include "dts/connection_info.h"
#include "dts/core/session.h"
#include "policy/cause.h"

namespace dts::runtime {

// Records and logs a connection's first path and each switch, with the reason, and builds
// ConnectionInfo from them. The connection owns it, and only the worker's thread calls it.
class SwitchHistory {
 public:
  // Keeps the reason why the active link ended, because later dials overwrite Path::problem.
  void on_link_down(std::size_t index, const Error& why) {
    if (path_ == index && !left_because_) left_because_ = why.message;
  }
  void on_running(const SessionParams& params, std::size_t index, policy::Cause cause,
                  const core::Session& session, TimePoint now);

  std::optional<std::size_t> path() const { return path_; }
  std::uint64_t switch_count() const { return switch_count_; }
  const std::vector<SwitchRecord>& switches() const { return switches_; }
  ConnectionInfo describe(const SessionParams& params, const core::Session& session) const;

 private:
  static constexpr std::size_t kSwitchesKept = 64;

  std::string explain(const std::vector<Path>& paths, std::size_t index, policy::Cause cause,
                      policy::PathSet drained) const;
  // What the present path has carried since the connection came to it.
  std::uint64_t bytes_since_switch(const core::Session& session) const;

  std::optional<std::size_t> path_;
  std::optional<std::string> left_because_;
  std::string reason_;
  std::vector<SwitchRecord> switches_;
  std::uint64_t switch_count_ = 0;
  std::vector<std::uint64_t> earlier_bytes_;  // By path, up to the latest switch.
};

}  // namespace dts::runtime
