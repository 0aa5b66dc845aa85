// A simulated packet network between two hosts, under the datagram transport's real channels.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "tests/sim/network.h"
#include "transports/datagram/engine/datagram_link.h"

namespace dts::sim {

namespace datagram = transport::datagram;

// One direction of one route: a drop-tail queue, and then a wire.
struct Hop {
  double bytes_per_s = 0;  // Zero is no limit.
  std::size_t queue_bytes = SIZE_MAX;
  std::size_t packet_bytes_max = SIZE_MAX;
  Duration delay = 10us;
  Duration jitter{};  // Each packet takes up to this much longer, whatever the others do.
  // The chance of each, from 0 to 1.
  double loss = 0;
  double duplication = 0;  // The copy comes up to `straggle` later.
  double truncation = 0;
  Duration straggle = 5ms;

  TimePoint idle_at{};

  // When a packet that enters now arrives, if it does.
  std::optional<TimePoint> carry(std::size_t bytes, TimePoint now, Random& random);
};

// A host's packets wait until it polls. Must outlive its channels.
class Fabric {
 public:
  using Pair = std::array<std::unique_ptr<datagram::DatagramLink>, 2>;  // By side.
  struct Datagram {
    std::vector<std::byte> bytes;
    TimePoint at;
  };

  // Each lane takes the route that `routes` has for it.
  Fabric(const TimePoint& now, std::uint64_t seed, const Hop& each,
         std::vector<std::size_t> routes);

  Pair connect(std::size_t packet_bytes_max);
  Hop& hop(std::size_t route, Side from) { return hops_[route][from]; }
  datagram::SharedLinkState& shared(Side side) { return hosts_[side].shared; }

  // `hears` is false while the network holds that side's packets back.
  TimePoint news_at(Side side, bool hears = true) const;
  void poll(Side side, bool hears = true);
  void inject(Side to, Datagram datagram);
  bool has_packets_for(Side side) const { return !hosts_[side].unexpected.empty(); }
  // That side's channels hear that their peers' ports have closed.
  void fail(Side side);

  // Sees each packet that would arrive, and may change it. False drops it.
  std::function<bool(Side from, Datagram&)> tap;

 private:
  class End;
  struct Host {
    datagram::SharedLinkState shared;
    std::multimap<TimePoint, std::vector<std::byte>> unexpected;
    std::vector<End*> ends;
  };

  void carry(Side from, datagram::Lane lane, const datagram::Packet& packet);
  void deliver(Host& host, ByteView packet);

  const TimePoint& now_;
  Random random_;
  std::vector<std::size_t> routes_;
  std::vector<std::array<Hop, 2>> hops_;
  std::array<Host, 2> hosts_;
};

}  // namespace dts::sim
