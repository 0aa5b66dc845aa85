// Which NIC a link leaves by. A worker's connections share the answers for a few seconds.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "base/topology.h"
#include "dts/cm/paths.h"

namespace dts::runtime {

class NicLookup {
 public:
  // The interface of the path's latest link. Empty if that cannot be found out.
  std::string interface_of(const Path& path, TimePoint now);
  // As common_support(). Traffic over loopback depends on no NIC.
  std::optional<std::string> shared_by(const std::string& one, const std::string& other,
                                       TimePoint now);

 private:
  void expire(TimePoint now);

  std::optional<std::vector<NetworkInterface>> interfaces_;
  std::map<std::string, std::string> egress_;  // By transport and pair of hosts.
  TimePoint expires_at_{};
};

}  // namespace dts::runtime
