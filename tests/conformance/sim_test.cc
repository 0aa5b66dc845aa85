// The simulator's links keep the same contract as the real ones, or its verdicts would mean little.
#include <algorithm>
#include <utility>

#include "tests/conformance/suite.h"
#include "tests/sim/network.h"
#include "transports/fault/faulty_link.h"

namespace dts::conformance {
namespace {

using namespace std::chrono_literals;
using transport::Fault;

class SimHarness final : public LinkHarness {
 public:
  explicit SimHarness(const sim::Shape& shape)
      : network_(/*seed=*/1, {shape}),
        in_software_(shape.flavour == sim::Flavour::kDatagram),
        loses_(shape.mishap_percent != 0) {}

  Pair connect(transport::LinkHandler& a, transport::LinkHandler& b) override {
    auto [link_a, link_b] = network_.connect(0);
    link_a->set_handler(a);
    link_b->set_handler(b);
    return {std::move(link_a), std::move(link_b)};
  }

  void poll(End end) override {
    const TimePoint until = network_.now() + 5us;
    while (network_.now() < until) network_.advance_to(std::min(until, network_.next_arrival()));
    const sim::Side side = end == End::kA ? sim::kClient : sim::kServer;
    network_.poll(side);
    if (!loses_) return;
    // The suites expect a frame to arrive with its sender unpolled, so the other end's timers run.
    sim::Flow& flow = network_.route(0).flow[side];
    const sim::Flow before = std::exchange(flow, sim::Flow::kHeld);
    network_.poll(sim::other(side));
    flow = before;
  }

  bool target_must_poll() const override { return in_software_; }
  void detach(End /*end*/, transport::Memory& memory) override { network_.revoke(memory); }
  void break_link() override { network_.set_flow(0, sim::Flow::kDark); }

 private:
  sim::Network network_;
  bool in_software_;
  bool loses_;
};

LinkCase sim_case(const char* name, const sim::Shape& shape) {
  return {name, [shape] { return std::make_unique<SimHarness>(shape); }};
}

const LinkCase kStream =
    sim_case("stream", {.flavour = sim::Flavour::kStream, .buffer_bytes = 32 << 10});
const LinkCase kRdma = sim_case("rdma", {.flavour = sim::Flavour::kRdma, .buffer_bytes = 32 << 10});
const LinkCase kHarshRdma = sim_case("harsh_rdma", {.flavour = sim::Flavour::kRdma,
                                                    .buffer_bytes = 32 << 10,
                                                    .fence_withholds = true,
                                                    .resets = true,
                                                    .late_gets = true});

INSTANTIATE_TEST_SUITE_P(Sim, LinkSuite, testing::Values(kStream, kRdma, kHarshRdma), CaseName());
INSTANTIATE_TEST_SUITE_P(Sim, DirectSuite, testing::Values(kRdma, kHarshRdma), CaseName());

const auto kDatagrams = testing::Values(
    sim_case("clean", {.flavour = sim::Flavour::kDatagram, .jitter = {}, .packet_bytes = 1437}),
    sim_case("harsh", {.flavour = sim::Flavour::kDatagram,
                       .jitter = 100us,
                       .packet_bytes = 1437,
                       .lanes = 16,
                       .mishap_percent = 10,
                       .dead_lane = true}));

INSTANTIATE_TEST_SUITE_P(Datagram, LinkSuite, kDatagrams, CaseName());
INSTANTIATE_TEST_SUITE_P(Datagram, DirectSuite, kDatagrams, CaseName());

// A link keeps its contract under the faults that only slow it.
class FaultyHarness final : public LinkHarness {
 public:
  explicit FaultyHarness(const Fault& fault) : fault_(fault) {}

  Pair connect(transport::LinkHandler& a, transport::LinkHandler& b) override {
    Pair pair = inner_.connect(a, b);
    return {wrap(End::kA, std::move(pair.a), a), wrap(End::kB, std::move(pair.b), b)};
  }
  void poll(End end) override {
    reactor(end).update_now();
    inner_.poll(end);
    reactor(end).run_timers();
  }
  void detach(End end, transport::Memory& memory) override { inner_.detach(end, memory); }
  void break_link() override { inner_.break_link(); }

 private:
  Reactor& reactor(End end) { return *reactors_[static_cast<int>(end)]; }
  std::unique_ptr<transport::Link> wrap(End end, std::unique_ptr<transport::Link> link,
                                        transport::LinkHandler& handler) {
    auto faulty = std::make_unique<transport::FaultyLink>(reactor(end), std::move(link), handler);
    faulty->set_fault(&fault_);
    // A throttle's queue grows with its age, and the suites expect room for a few small frames.
    for (const TimePoint aged = reactor(end).now() + 1ms; reactor(end).now() < aged;) {
      reactor(end).update_now();
    }
    return faulty;
  }

  Fault fault_;
  SimHarness inner_{{.flavour = sim::Flavour::kRdma, .buffer_bytes = 32 << 10}};
  std::array<std::unique_ptr<Reactor>, 2> reactors_{Reactor::create().value(),
                                                    Reactor::create().value()};
};

LinkCase faulty_case(const Fault& fault) {
  return {std::string(fault.name()), [fault] { return std::make_unique<FaultyHarness>(fault); }};
}

const auto kCases =
    testing::Values(faulty_case({.kind = Fault::Kind::kDelay, .delay = 100us}),
                    faulty_case({.kind = Fault::Kind::kThrottle, .bytes_per_s = 50 << 20}));

INSTANTIATE_TEST_SUITE_P(Faulty, LinkSuite, kCases, CaseName());
INSTANTIATE_TEST_SUITE_P(Faulty, DirectSuite, kCases, CaseName());

}  // namespace
}  // namespace dts::conformance
