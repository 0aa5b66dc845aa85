// Congestion control, loss detection and the choice of lanes. Time is simulated, so every figure
// is the same on every machine; each test prints its own.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdio>
#include <numeric>
#include <string>

#include "tests/sim/datagram/loads.h"
#include "tests/sim/datagram/tcp_flow.h"

namespace dts::sim {
namespace {

using Routes = std::vector<std::size_t>;

const Routes kOneRoute(16, 0);
const Routes kEvenLanes = {0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3};
const Routes kMostOnTheFirst = {0, 0, 1, 0, 2, 0, 1, 0, 3, 0, 1, 2, 0, 1, 1, 2};
const Routes kOneOnTheFirst = {1, 2, 1, 3, 1, 2, 0, 1, 2, 1, 2, 3, 1, 2, 1, 1};

constexpr double mbit(double count) { return count * 1e6 / 8; }

struct Link {
  const char* name;
  double bytes_per_s;
  Duration delay;

  // The queue is in bandwidth-delay products.
  Hop hop(double queue) const {
    const double product = bytes_per_s * Seconds(2 * delay).count();
    return {.bytes_per_s = bytes_per_s,
            .queue_bytes = static_cast<std::size_t>(queue * product),
            .delay = delay};
  }
  Duration time_for(double packets) const {
    return std::chrono::round<Duration>(Seconds(packets * kEthernetPacketBytes / bytes_per_s));
  }
};
constexpr Link kFast{"10 Gbit/s, 100 us", mbit(10'000), 50us};
constexpr Link kMiddling{"100 Mbit/s, 10 ms", mbit(100), 5ms};
constexpr Link kSlow{"8 Mbit/s, 40 ms", mbit(8), 20ms};

double shown(const std::string& what, double figure) {
  std::printf("%8.2f  %s\n", figure, what.c_str());
  return figure;
}

std::string name_of(const Link& link, double queue) {
  return std::string(link.name) + ", a queue of " + std::to_string(std::lround(100 * queue)) + "%";
}

Duration mean(const std::vector<Duration>& times) {
  return std::accumulate(times.begin(), times.end(), Duration()) / times.size();
}

TEST(Rates, OneRouteIsFilledWithFewLosses) {
  for (const Link& link : {kFast, kMiddling, kSlow}) {
    for (const double queue : {0.25, 4.0}) {
      HostPair hosts(link.hop(queue), kOneRoute);
      Bulk bulk(hosts);
      hosts.run_for(link.time_for(5000));
      const std::uint64_t before = bulk.sender().congestion_counters().congestion_events;
      const double share = bulk.bytes_per_s(link.time_for(20'000)) / link.bytes_per_s;
      EXPECT_GT(shown(name_of(link, queue), share), 0.85);
      EXPECT_LT(bulk.sender().congestion_counters().congestion_events - before, 400U);
    }
  }
}

TEST(Rates, LossAndReorderingCostFarLessThanTheyCostTcp) {
  constexpr double kLoss = 0.02;
  const Hop harsh{.delay = 1ms, .jitter = 8ms, .loss = kLoss};
  for (const auto& [both_ways, overlap] : {std::pair{false, false}, {true, false}, {true, true}}) {
    HostPair hosts(harsh, kOneRoute);
    if (!both_ways) hosts.fabric.hop(0, kServer) = {};
    Bulk bulk(hosts, overlap);
    // Mathis's formula, which CUBIC follows at such a loss. It charges nothing for reordering.
    const double tcp = 1448 * std::sqrt(1.5 / kLoss) / (both_ways ? 0.010 : 0.005);
    EXPECT_GT(shown("times a TCP's rate", bulk.bytes_per_s(10s) / tcp), 2);
  }
}

TEST(Rates, ReorderingAloneCausesFewRepairs) {
  HostPair hosts({.bytes_per_s = mbit(100), .delay = 1ms, .jitter = 8ms}, kOneRoute);
  Bulk bulk(hosts);
  EXPECT_GT(shown("of the link", bulk.bytes_per_s(3s) / mbit(100)), 0.8);
  EXPECT_LT(
      shown("repairs", static_cast<double>(bulk.sender().congestion_counters().congestion_events)),
      100);
}

// The first of four routes has a tenth of the others' rate.
void expect_most_of_the_sum(const Link& link, const Hop& hop, const std::string& name) {
  for (const Routes* routes : {&kEvenLanes, &kMostOnTheFirst, &kOneOnTheFirst}) {
    HostPair hosts(hop, *routes);
    hosts.fabric.hop(0, kClient).bytes_per_s /= 10;
    Bulk bulk(hosts);
    // The weights take some hundred round trips to settle, and the queues must have filled.
    const Duration time = std::max<Duration>(link.time_for(4000), 20ms);
    hosts.run_for(time);
    const double share = bulk.bytes_per_s(time) / (3.1 * link.bytes_per_s);
    const auto lanes = std::to_string(std::ranges::count(*routes, 0U));
    EXPECT_GT(shown(name + ", " + lanes + " slow lanes", share), 0.8);
  }
}

TEST(Rates, FourUnequalRoutesGiveMostOfTheirSum) {
  for (const Link& link : {kFast, kSlow}) {
    for (const double queue : {0.5, 8.0}) {
      expect_most_of_the_sum(link, link.hop(queue), name_of(link, queue));
    }
  }
}

TEST(Rates, SoDoSlowRoutesThatAreAllQueue) {
  for (const double rate : {mbit(8), mbit(200)}) {
    for (const std::size_t queue_bytes : {16 << 10, 256 << 10}) {
      expect_most_of_the_sum({"", rate},
                             {.bytes_per_s = rate, .queue_bytes = queue_bytes, .delay = 20us},
                             std::to_string(std::lround(rate / mbit(1))) + " Mbit/s, " +
                                 std::to_string(queue_bytes >> 10) + " KiB");
    }
  }
}

void set_loss(HostPair& hosts, std::size_t route, double loss) {
  for (const Side from : kSides) hosts.fabric.hop(route, from).loss = loss;
}

TEST(Rates, ADeadRouteCostsBulkOnlyItsShareAndIsUsedAgainOnceItHeals) {
  constexpr Link kLink{"", mbit(1000), 200us};
  for (std::size_t dead = 0; dead < 4; ++dead) {
    HostPair hosts(kLink.hop(2), kEvenLanes);
    Bulk bulk(hosts);
    hosts.run_for(20ms);
    set_loss(hosts, dead, 1);
    EXPECT_GT(shown("routes' worth of 3", bulk.bytes_per_s(100ms) / kLink.bytes_per_s), 2.4);
    set_loss(hosts, dead, 0);
    hosts.run_for(100ms);
    EXPECT_GT(shown("routes' worth of 4", bulk.bytes_per_s(30ms) / kLink.bytes_per_s), 3.4);
  }
}

TEST(Rates, ADeadRouteSeldomDelaysARoundTrip) {
  for (std::uint64_t seed = 1; seed <= 8; ++seed) {
    HostPair hosts({.delay = 25us}, kEvenLanes, seed);
    Echo echo(hosts);
    const Duration healthy = mean(echo.round_trips(100));
    set_loss(hosts, 0, 1);
    EXPECT_LT(shown("ms at worst, at first", Seconds(echo.round_trips(1000).back()) / 1ms), 10);
    const std::vector<Duration> times = echo.round_trips(10'000);
    EXPECT_LT(shown("times the healthy mean", Seconds(mean(times)) / healthy), 1.2);
    EXPECT_LT(times[times.size() * 99 / 100], 2 * healthy);
    EXPECT_LT(shown("ms at worst", Seconds(times.back()) / 1ms), 3);
  }
}

TEST(Rates, ALostTailIsRepairedLongBeforeTheCoreLosesPatience) {
  HostPair hosts({.delay = 25us}, kOneRoute);
  Echo echo(hosts);
  echo.round_trips(10);
  for (const int losses : {1, 2}) {
    int left = losses;
    hosts.fabric.tap = [&](Side from, Fabric::Datagram&) { return from == kServer || left-- <= 0; };
    EXPECT_LT(shown("ms", Seconds(echo.round_trips(1)[0]) / 1ms), 2.5 * losses);
    hosts.fabric.tap = nullptr;
    echo.round_trips(1);
  }
}

TEST(Rates, ARouteThatSlowsIsMeasuredAgain) {
  HostPair hosts({.delay = 25us}, kOneRoute);
  Echo echo(hosts);
  echo.round_trips(10);
  hosts.fabric.hop(0, kClient).delay = 50ms;
  echo.round_trips(30);
  const std::uint64_t repairs = echo.sender().congestion_counters().congestion_events;
  echo.round_trips(30);
  EXPECT_EQ(echo.sender().congestion_counters().congestion_events, repairs);
}

TEST(Rates, ABottleneckIsSharedFairlyWithTcp) {
  for (const Link& link : {kFast, kMiddling, kSlow}) {
    for (const double queue : {0.25, 1.0, 4.0}) {
      HostPair hosts(link.hop(queue), kOneRoute);
      Bulk bulk(hosts);
      TcpFlow rival(hosts, hosts.fabric.hop(0, kClient));
      rival.run_for(link.time_for(30'000));
      const double own_before = bulk.bytes_done();
      const double rival_before = rival.bytes_done();
      rival.run_for(link.time_for(150'000));
      const double own = bulk.bytes_done() - own_before;
      const double share = own / (own + rival.bytes_done() - rival_before);
      EXPECT_NEAR(shown(name_of(link, queue), share), 0.5, 0.15);
    }
  }
}

TEST(Rates, SoIsAShortRouteWhereTcpSendsBursts) {
  constexpr Link kLink{"", mbit(50), 50us};
  HostPair hosts(kLink.hop(100), kOneRoute);
  Bulk bulk(hosts);
  TcpFlow rival(hosts, hosts.fabric.hop(0, kClient), 1.0 / 3);
  rival.run_for(10s);
  const double share = bulk.bytes_done() / (bulk.bytes_done() + rival.bytes_done());
  EXPECT_NEAR(shown("of the link", share), 0.5, 1.0 / 6);
}

TEST(Rates, APauseOrAnOutageLeavesNoLastingMark) {
  constexpr Link kLink{"", mbit(1000), 200us};
  for (const Duration gap : {3ms, 30ms, 1000ms}) {
    for (const std::string what : {"sender", "receiver", "link"}) {
      HostPair hosts(kLink.hop(1), kOneRoute);
      Bulk bulk(hosts);
      hosts.run_for(50ms);
      if (what == "link") {
        set_loss(hosts, 0, 1);
      } else {
        hosts.pause(what == "sender" ? kClient : kServer, gap);
      }
      hosts.run_for(gap);
      set_loss(hosts, 0, 0);
      const double before = bulk.bytes_done();
      ASSERT_TRUE(hosts.run_until([&] { return bulk.bytes_done() > before; }, gap + 10ms));
      EXPECT_GT(shown("after the " + what + " stopped for " + std::to_string(gap / 1ms) + " ms",
                      bulk.bytes_per_s(30ms) / kLink.bytes_per_s),
                what == "link" ? 0.75 : 0.9);
    }
  }
}

}  // namespace
}  // namespace dts::sim
