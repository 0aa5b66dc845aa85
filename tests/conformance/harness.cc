#include "tests/conformance/harness.h"

#include <stdexcept>

#include "tests/conformance/recorder.h"

namespace dts::conformance {
namespace {

using namespace std::chrono_literals;

constexpr Duration kWaitMax = 60s;
// An idle poll leaves the processor to the kernel, where a software NIC does its work.
constexpr Duration kIdleWait = 100us;
constexpr int kSettleRounds = 50;

void poll_ends(PathHarness& harness, std::optional<End> only) {
  if (only != End::kB) harness.poll(End::kA);
  if (only != End::kA) harness.poll(End::kB);
}

}  // namespace

DriverHarness::DriverHarness(std::unique_ptr<transport::Transport> transport,
                             transport::PathSpec spec, const Address& host)
    : transport_(std::move(transport)), spec_(std::move(spec)), host_(host.with_port(0)) {
  transport_->locate(spec_, host_).value();
  for (Worker& worker : workers_) {
    worker.reactor = Reactor::create().value();
    worker.driver = transport_->make_driver(*worker.reactor);
  }
}

PathHarness::Pair DriverHarness::connect(transport::PathSink& a, transport::PathSink& b) {
  Pair pair;
  RecordingGate gate;
  gate.adopt = [&](std::unique_ptr<transport::Path> path) {
    pair.b = std::move(path);
    pair.b->set_sink(b);
  };
  const auto listener = driver(End::kB).listen(spec_, host_, gate).value();
  dialled_ = listener->address();

  std::optional<Error> failure;
  const auto on_dialled = [&](Result<transport::Dialled> result) {
    if (!result) {
      failure = result.error();
    } else if ((pair.a = std::move(result->path))) {
      pair.a->set_sink(a);
    }
  };
  const auto dial = driver(End::kA).dial(spec_, host_, dialled_, bytes_of("?"), on_dialled).value();
  run_until(*this, "a connected pair", [&] { return failure || (pair.a && pair.b); });
  if (failure) throw Exception(*failure);
  return pair;
}

void DriverHarness::poll(End end) {
  Reactor& loop = reactor(end);
  loop.update_now();
  const bool idle = !driver(end).poll() && driver(end).prepare_to_sleep();
  loop.run_descriptors(idle ? loop.now() + kIdleWait : loop.now());
  loop.run_timers();
}

void run_until(PathHarness& harness, std::string_view what, const std::function<bool()>& done,
               std::optional<End> only) {
  const TimePoint deadline = Clock::now() + kWaitMax;
  while (!done()) {
    if (Clock::now() > deadline) throw std::runtime_error("gave up on " + std::string(what));
    poll_ends(harness, only);
  }
}

void settle(PathHarness& harness, std::optional<End> only) {
  for (int round = 0; round < kSettleRounds; ++round) poll_ends(harness, only);
}

}  // namespace dts::conformance
