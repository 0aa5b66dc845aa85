// Takes regions away from workers and devices.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "dts/config.h"
#include "dts/context/region_table.h"
#include "transports/transport.h"

namespace dts::transport::verbs {
class ControlPool;
}

namespace dts::runtime {

using Transports = std::map<TransportKind, std::unique_ptr<transport::Transport>>;

// The context owns it, and any thread may call it. Its destructor waits for what it has begun.
class Revoker {
 public:
  Revoker(RegionTable& regions, const Transports& transports)
      : regions_(regions), transports_(transports) {}

  // As in Region.
  Error revoke(std::uint64_t id);
  void revoke_async(std::uint64_t id, std::shared_ptr<void> owner);

 private:
  Error detach(std::uint64_t id);
  transport::verbs::ControlPool* started_pool();

  RegionTable& regions_;
  const Transports& transports_;
  std::mutex mutex_;
  std::shared_ptr<transport::verbs::ControlPool> pool_;
};

}  // namespace dts::runtime
