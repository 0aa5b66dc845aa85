// Where every story begins.
#pragma once

#include "tests/sim/world.h"

namespace dts::sim {

inline constexpr std::size_t kRdma = 0;
inline constexpr std::size_t kStream = 1;

// A connection that runs on RDMA, with a stream as its standby, and has the peer's keys.
struct Story : World {
  explicit Story(const WorldSetup& setup = {}) : World(setup) {
    for (const Side side : kSides) {
      for (const RegionName region : {kStable, kRevocable}) {
        app(side).plan({.kind = Op::kRead, .size = 1, .region = region});
      }
    }
    finish();
    run_for(1ms);
  }

  // Counted from the start of the story.
  std::size_t completed(Side side) { return app(side).completed() - kWarmUp; }
  std::optional<Errc> status(std::size_t index) { return client.status(kWarmUp + index); }
  std::uint64_t seen(Seen what) { return net().coverage()[what]; }
  void cut(std::size_t path, Side from, Flow flow = Flow::kDark) {
    net().route(path).flow[from] = flow;
  }
  void cut(std::size_t path) { net().set_flow(path, Flow::kDark); }

  static constexpr std::size_t kWarmUp = 2;
  App& client = app(kClient);
  App& server = app(kServer);
};

}  // namespace dts::sim
