// Two real workers over the simulator's RDMA path, with a clock that the load itself drives, so
// that callgrind counts the same instructions every time.
//
//   simulated_load write|send deny|allow|drilled
#include <unistd.h>
#include <valgrind/callgrind.h>

#include <atomic>
#include <ctime>
#include <future>
#include <iostream>

#include "dts/control/client.h"
#include "dts/runtime/loop.h"
#include "tools/bench/simulated_transport.h"

namespace {

using namespace std::chrono_literals;

constexpr int kOperations = 30'000;
constexpr dts::Duration kOperationTime = 10us;
std::atomic<std::int64_t> now_ns = 1'000'000'000'000;

}  // namespace

extern "C" int clock_gettime(clockid_t /*clock_id*/, timespec* tp) noexcept {
  *tp = {now_ns / std::nano::den, now_ns % std::nano::den};
  return 0;
}

namespace dts::bench {
namespace {

struct End {
  End(sim::Side side, Fabric& fabric, const Config& config)
      : shared(make_shared(side, fabric, config)), loop(shared, Reactor::create().value()) {}

  static std::shared_ptr<runtime::Shared> make_shared(sim::Side side, Fabric& fabric,
                                                      const Config& config) {
    auto made = std::make_shared<runtime::Shared>(config, std::nullopt);
    made->transports[TransportKind::kRoce] = std::make_unique<SimulatedTransport>(fabric, side);
    return made;
  }

  void poll() {
    for (const Event& event : loop.poll({})) {
      if (event.status != Errc::kOk) throw Exception({event.status, "an operation failed"});
      if (event.kind == Event::Kind::kConnected) connection = loop.find(event.connection);
      finished += event.kind == Event::Kind::kDone || event.kind == Event::Kind::kMessage ? 1 : 0;
    }
  }
  void post(const Operation& operation) { loop.post(*connection, {&operation, 1}).value(); }

  std::shared_ptr<runtime::Shared> shared;
  runtime::Loop loop;
  runtime::Connection* connection = nullptr;
  int finished = 0;
};

class Load {
 public:
  explicit Load(const Config& config)
      : client_(sim::kClient, fabric_, config), server_(sim::kServer, fabric_, config) {
    const Address at = server_.loop.listen(Address::parse("127.0.0.1:0").value())->address;
    client_.loop.open(true, [&](runtime::Opening& opening) { return opening.connect(at); }).value();
    until([&] { return client_.connection != nullptr && server_.connection != nullptr; });
    runtime::RegionTable& regions = server_.shared->regions;
    slice_ = {regions.reserve().value(), 1, 0, target_.size(), Rights::kAll};
    runtime::RegionTable::Slot& slot = *regions.slot(slice_.region);
    slot.token = slice_.token;
    slot.memory.data = target_.data();
    slot.memory.size = target_.size();
    slot.memory.rights = Rights::kAll;
    slot.id.store(slice_.region);
  }

  // A fault that has come and gone must leave no cost behind.
  void drill() {
    auto drilled = std::async(std::launch::async, [] {
      auto tool = control::Client::open(getpid(), 1h).value();
      const control::Subject subject = tool.list()->connections.at(0).subject;
      tool.enlist("overhead", {&subject, 1}).value();
      tool.inject("fast", {.kind = transport::Fault::Kind::kDelay, .delay = 1ms}).value();
    });
    while (drilled.wait_for(0s) != std::future_status::ready) {
      usleep(1000);
      now_ns += 10 * kOperationTime.count();
      poll();
    }
    drilled.get();
  }

  void run(bool sends, int count) {
    for (int i = 0; i < count; ++i) {
      now_ns += kOperationTime.count();
      const int goal = client_.finished + server_.finished + (sends ? 2 : 1);
      if (sends) server_.post(Operation::receive(target_));
      client_.post(sends ? Operation::send(source_) : Operation::write(source_, slice_));
      until([&] { return client_.finished + server_.finished == goal; });
    }
    if (client_.connection->info().path != "fast") throw Exception({Errc::kNoPath, "it switched"});
  }

 private:
  void poll() {
    server_.poll();
    client_.poll();
  }
  template <typename Condition>
  void until(Condition condition) {
    for (int polls = 0; !condition(); ++polls) {
      if (polls > 1'000'000) throw Exception({Errc::kTimedOut, "the load is stuck"});
      if (polls > 10) now_ns += kOperationTime.count();
      poll();
    }
  }

  std::array<std::byte, 64> source_{};
  std::array<std::byte, 64> target_{};
  Fabric fabric_;
  End client_;
  End server_;
  RemoteSlice slice_;
};

void measure(bool sends, std::string_view mode) {
  runtime::init_secrets().value();
  Load load({.paths = {{.name = "fast", .transport = TransportKind::kRoce},
                       {.name = "spare", .transport = TransportKind::kTcp}},
             .drills = mode == "deny" ? Permission::kDeny : Permission::kAllow});
  load.run(sends, 1000);
  if (mode == "drilled") load.drill();
  load.run(sends, 1000);
  CALLGRIND_TOGGLE_COLLECT;
  load.run(sends, kOperations);
  CALLGRIND_TOGGLE_COLLECT;
  std::cout << kOperations << '\n';
}

}  // namespace
}  // namespace dts::bench

int main(int count, char** words) try {
  if (count != 3)
    throw std::invalid_argument("usage: simulated_load write|send deny|allow|drilled");
  dts::bench::measure(std::string_view(words[1]) == "send", words[2]);
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
