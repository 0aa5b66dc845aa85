// Takes regions away from workers and devices.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "dts/config.h"
#include "dts/context/region_table.h"
#include "transports/transport.h"

namespace dts::runtime {

using Transports = std::map<TransportKind, std::unique_ptr<transport::Transport>>;

// The context owns it, and any thread may call it.
class Revoker {
 public:
  Revoker(RegionTable& regions, const Transports& transports)
      : regions_(regions), transports_(transports) {}

  // As in Region.
  Error revoke(std::uint64_t id);
  void revoke_async(std::uint64_t id, std::shared_ptr<void> owner);

 private:
  Error detach(std::uint64_t id);

  RegionTable& regions_;
  const Transports& transports_;
};

}  // namespace dts::runtime
