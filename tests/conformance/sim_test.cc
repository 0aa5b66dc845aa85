// The simulator's paths keep the same contract as the real ones, or its verdicts would mean little.
#include <algorithm>

#include "tests/conformance/suite.h"
#include "tests/sim/network.h"

namespace dts::conformance {
namespace {

using namespace std::chrono_literals;

class SimHarness final : public PathHarness {
 public:
  explicit SimHarness(const sim::Shape& shape) : network_(/*seed=*/1, {shape}) {}

  Pair connect(transport::PathSink& a, transport::PathSink& b) override {
    auto [path_a, path_b] = network_.connect(0);
    path_a->set_sink(a);
    path_b->set_sink(b);
    return {std::move(path_a), std::move(path_b)};
  }

  void poll(End end) override {
    const TimePoint until = network_.now() + 5us;
    while (network_.now() < until) network_.advance_to(std::min(until, network_.next_arrival()));
    network_.poll(end == End::kA ? sim::kClient : sim::kServer);
  }

  void detach(End /*end*/, transport::Memory& memory) override { network_.revoke(memory); }
  void break_link() override { network_.set_flow(0, sim::Flow::kDark); }

 private:
  sim::Network network_;
};

PathCase sim_case(const char* name, const sim::Shape& shape) {
  return {name, [shape] { return std::make_unique<SimHarness>(shape); }};
}

const PathCase kStream =
    sim_case("stream", {.flavour = sim::Flavour::kStream, .buffer_bytes = 32 << 10});
const PathCase kRdma = sim_case("rdma", {.flavour = sim::Flavour::kRdma, .buffer_bytes = 32 << 10});
const PathCase kHarshRdma = sim_case("harsh_rdma", {.flavour = sim::Flavour::kRdma,
                                                    .buffer_bytes = 32 << 10,
                                                    .fence_withholds = true,
                                                    .resets = true,
                                                    .late_gets = true});

INSTANTIATE_TEST_SUITE_P(Sim, PathSuite, testing::Values(kStream, kRdma, kHarshRdma), CaseName());
INSTANTIATE_TEST_SUITE_P(Sim, DirectSuite, testing::Values(kRdma, kHarshRdma), CaseName());

}  // namespace
}  // namespace dts::conformance
