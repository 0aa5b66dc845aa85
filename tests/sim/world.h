// Two hosts, their applications and the network between them, on one simulated clock.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "tests/sim/app.h"
#include "tests/sim/host.h"
#include "tests/sim/network.h"

namespace dts::sim {

struct WorldSetup {
  std::uint64_t seed = 1;
  std::vector<Shape> paths = {{.flavour = Flavour::kRdma}, {.flavour = Flavour::kStream}};
  std::array<HostSetup, 2> hosts;  // By side.
  Habits habits;                   // Of both applications, at first.
  Duration redial_wait = 50ms;
  policy::PathSet stripe{};
};

// It does the runtime's part: it joins the links, starts on path 0, redials, and asks after a
// silent peer out of band.
class World {
 public:
  explicit World(const WorldSetup& setup = {});

  Network& net() { return network_; }
  Host& host(Side side) { return side == kClient ? client_host_ : server_host_; }
  core::Session& session(Side side) { return host(side).session(); }
  App& app(Side side) { return side == kClient ? client_ : server_; }

  void after(Duration wait, std::function<void()> action);
  // Whether the hosts can reach each other outside the paths.
  void set_out_of_band(bool works) { out_of_band_ = works; }
  // The next dials reach the server, but the client's end never comes to be.
  void lose_dials(std::size_t count) { dials_to_lose_ = count; }

  // Moves to the next thing that happens. False if that is later than `limit`.
  bool step(TimePoint limit = kNever);
  void run_for(Duration time);
  template <typename Condition>
  [[nodiscard]] bool run_until(Condition holds, Duration limit = 60s) {
    const TimePoint end = network_.now() + limit;
    while (!holds()) {
      if (!step(end)) return false;
    }
    return true;
  }

  // Runs until both plans are done, or both ends have closed.
  void finish();
  // Finishes, lets every held packet go, aborts what is still open, and checks every promise.
  void audit();

 private:
  void look_after_links();
  void dial(std::size_t path);
  bool worried(Side side);
  void ask_after_peer(Side side);

  Duration redial_wait_;
  Network network_;
  Host client_host_;
  Host server_host_;
  App client_;
  App server_;
  std::multimap<TimePoint, std::function<void()>> timers_;
  std::vector<bool> dialling_;
  std::array<bool, 2> asking_{};
  bool out_of_band_ = true;
  std::size_t dials_to_lose_ = 0;
  std::uint64_t steps_ = 0;
};

}  // namespace dts::sim
