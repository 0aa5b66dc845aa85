#include "tests/sim/world.h"

#include <algorithm>
#include <string>
#include <utility>

#include "tests/sim/trace.h"
#include "tests/sim/violation.h"

namespace dts::sim {
namespace {

constexpr Duration kAskInterval = 100ms;
constexpr std::uint64_t kStepsMax = 2'000'000;

}  // namespace

World::World(const WorldSetup& setup)
    : redial_wait_(setup.redial_wait),
      network_(setup.seed, setup.paths),
      client_host_(network_, kClient, setup.hosts[kClient]),
      server_host_(network_, kServer, setup.hosts[kServer]),
      client_(network_, client_host_, server_),
      server_(network_, server_host_, client_),
      dialling_(setup.paths.size()) {
  for (const Side side : kSides) {
    app(side).begin();
    app(side).habits() = setup.habits;
    host(side).on_handshake(setup.hosts[other(side)].settings.limits, setup.paths.size(),
                            setup.stripe);
  }
  for (std::size_t path = 0; path < setup.paths.size(); ++path) {
    Network::Pair pair = network_.connect(path);
    for (const Side side : kSides) session(side).join(path, std::move(pair[side]));
  }
  session(kClient).start(0);
}

void World::after(Duration wait, std::function<void()> action) {
  timers_.emplace(network_.now() + wait, std::move(action));
}

bool World::step(TimePoint limit) {
  require(++steps_ < kStepsMax, "the run spins without end");
  const TimePoint timer = timers_.empty() ? kNever : timers_.begin()->first;
  const TimePoint arrival = network_.next_arrival();
  std::array<TimePoint, 2> turns;
  for (const Side side : kSides) {
    turns[side] = std::min(host(side).next_turn(),
                           std::max(app(side).next_turn(), host(side).paused_until()));
  }
  const TimePoint next = std::min({timer, arrival, turns[kClient], turns[kServer]});
  if (next > limit || next == kNever) {
    if (limit != kNever) network_.advance_to(limit);
    return false;
  }
  network_.advance_to(next);
  if (next == arrival) return true;
  if (next == timer) {
    timers_.extract(timers_.begin()).mapped()();
  } else {
    const Side side = next == turns[kClient] ? kClient : kServer;
    host(side).take_turn();
    app(side).take_turn();
  }
  look_after_links();
  return true;
}

void World::run_for(Duration time) {
  const TimePoint end = network_.now() + time;
  while (step(end)) {
  }
}

void World::look_after_links() {
  for (std::size_t path = 0; path < dialling_.size(); ++path) {
    if (dialling_[path] || session(kClient).has_link(path) || session(kClient).ending()) continue;
    dialling_[path] = true;
    after(redial_wait_, [this, path] { dial(path); });
  }
  for (const Side side : kSides) {
    if (!asking_[side] && worried(side)) {
      asking_[side] = true;
      after(kAskInterval, [this, side] { ask_after_peer(side); });
    }
  }
}

void World::dial(std::size_t path) {
  if (!network_.route(path).open() || client_host_.paused() || server_host_.paused() ||
      session(kServer).ending()) {
    // Backs off, so that a long outage costs few steps.
    return after(kAskInterval, [this, path] { dialling_[path] = false; });
  }
  if (tracing()) trace(network_, kClient, "dials path " + std::to_string(path));
  network_.coverage().note(Seen::kRedial);
  const auto pair = std::make_shared<Network::Pair>(network_.connect(path));
  session(kServer).join(path, std::move((*pair)[kServer]));
  after(network_.route(path).shape.latency, [this, path, pair] {
    dialling_[path] = false;
    if (dials_to_lose_ != 0) {
      --dials_to_lose_;
    } else {
      session(kClient).join(path, std::move((*pair)[kClient]));
    }
  });
}

bool World::worried(Side side) {
  const core::Session& own = session(side);
  if (own.ending()) return false;
  bool linked = false;
  for (std::size_t path = 0; path < dialling_.size(); ++path) linked |= own.has_link(path);
  return own.suspended() || !linked || !host(side).path();
}

void World::ask_after_peer(Side side) {
  asking_[side] = false;
  if (!worried(side) || !out_of_band_ || client_host_.paused() || server_host_.paused()) return;
  if (session(other(side)).ending()) {
    session(side).end({Errc::kPeerLost, "the peer no longer knows the session"});
  } else {
    session(side).on_peer_alive();
  }
}

void World::finish() {
  const auto finished = [this] {
    return client_.finished() && server_.finished() &&
           client_.closed().has_value() == server_.closed().has_value();
  };
  require(run_until(finished), "the run hangs");
}

void World::audit() {
  finish();
  const bool cut_short = client_.closed().has_value();
  for (std::size_t path = 0; path < network_.routes(); ++path) network_.set_flow(path, Flow::kOpen);
  run_for(1ms);
  for (const Side side : kSides) {
    if (!cut_short) app(side).abort();
  }
  finish();
  run_for(1s);
  for (const Side side : kSides) {
    try {
      app(side).audit(cut_short);
    } catch (const Violation& violation) {
      throw Violation((side == kClient ? "client: " : "server: ") + std::string(violation.what()));
    }
  }
}

}  // namespace dts::sim
