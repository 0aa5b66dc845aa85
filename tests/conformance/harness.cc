#include "tests/conformance/harness.h"

#include <stdexcept>

#include "tests/conformance/recorder.h"
#include "transports/cipher.h"

namespace dts::conformance {
namespace {

using namespace std::chrono_literals;

constexpr Duration kWaitMax = 60s;
// An idle poll leaves the processor to the kernel, where a software NIC does its work.
constexpr Duration kIdleWait = 100us;
constexpr int kSettleRounds = 50;

void poll_ends(LinkHarness& harness, std::optional<End> only) {
  if (only != End::kB) harness.poll(End::kA);
  if (only != End::kA) harness.poll(End::kB);
}

}  // namespace

TransportHarness::TransportHarness(std::unique_ptr<transport::Transport> transport,
                                   transport::PathSpec spec, const Address& host)
    : transport_(std::move(transport)), spec_(std::move(spec)), host_(host.with_port(0)) {
  transport_->locate(spec_, host_).value();
  for (Worker& worker : workers_) {
    worker.reactor = Reactor::create().value();
    worker.transport_worker = transport_->make_worker(*worker.reactor);
  }
}

LinkHarness::Pair TransportHarness::connect(transport::LinkHandler& a, transport::LinkHandler& b) {
  Pair pair;
  const auto encrypt = [this](End end, std::unique_ptr<transport::Link>& link) {
    if (!encrypts) return;
    transport::load_cipher().value();
    transport::LinkSecrets secrets{{std::byte{1}}, {std::byte{2}}};
    if (end == End::kB) std::swap(secrets.sending, secrets.receiving);
    transport_worker(end).encrypt(link, secrets);
  };
  RecordingAcceptHandler accept_handler;
  accept_handler.adopt = [&](std::unique_ptr<transport::Link> link) {
    pair.b = std::move(link);
    encrypt(End::kB, pair.b);
    pair.b->set_handler(b);
  };
  const auto listener = transport_worker(End::kB).listen(spec_, host_, accept_handler).value();
  dialled_ = listener->address();

  std::optional<Error> failure;
  const auto on_dialled = [&](Result<transport::DialResult> result) {
    if (!result) {
      failure = result.error();
    } else if ((pair.a = std::move(result->link))) {
      encrypt(End::kA, pair.a);
      pair.a->set_handler(a);
    }
  };
  const auto dial =
      transport_worker(End::kA).dial(spec_, host_, dialled_, bytes_of(request), on_dialled).value();
  run_until(*this, "a connected pair", [&] { return failure || (pair.a && pair.b); });
  if (failure) throw Exception(*failure);
  return pair;
}

void TransportHarness::poll(End end) {
  Reactor& loop = reactor(end);
  loop.update_now();
  const bool idle = !transport_worker(end).poll() && transport_worker(end).prepare_to_sleep();
  loop.run_descriptors(idle ? loop.now() + kIdleWait : loop.now());
  loop.run_timers();
}

void run_until(LinkHarness& harness, std::string_view what, const std::function<bool()>& done,
               std::optional<End> only) {
  const TimePoint deadline = Clock::now() + kWaitMax;
  while (!done()) {
    if (Clock::now() > deadline) throw std::runtime_error("gave up on " + std::string(what));
    poll_ends(harness, only);
  }
}

void settle(LinkHarness& harness, std::optional<End> only) {
  for (int round = 0; round < kSettleRounds; ++round) poll_ends(harness, only);
}

}  // namespace dts::conformance
