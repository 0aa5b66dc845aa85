#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <future>
#include <thread>

#include "dts/dts.h"
#include "tools/cli/load/client.h"
#include "tools/cli/load/server.h"
#include "tools/cli/load/source.h"
#include "tools/cli/load/stall_meter.h"
#include "tools/cli/load/target.h"

namespace dts::load {

void PrintTo(const Faults& faults, std::ostream* out) { *out << to_string(faults); }

namespace {

using namespace std::chrono_literals;
using Kind = Operation::Kind;

Context make_context() { return Context::create({.paths = {{.name = "tcp"}}}).value(); }

enum class Harm { kNone, kLose, kDuplicate, kReorder, kCorrupt, kPlaceAgain };

// Joins a real source to a real target in memory, and harms one operation on the way.
class Wire {
 public:
  struct Damage {
    Harm harm = Harm::kNone;
    Kind kind = Kind::kSend;
    bool with_notice = false;
    bool from_server = false;
    int skipped = 20;  // Operations of that kind that pass unharmed first.
  };

  Wire(const Workload& workload, const Damage& damage)
      : damage_(damage),
        near_(Arena::create(context_, Source::arena_bytes(workload)).value()),
        far_(Arena::create(context_, Target::arena_bytes(workload)).value()),
        source_(workload, near_, far_.share(), client_.outbox, totals_),
        target_(workload, far_, server_.outbox) {}

  Faults run(int turns = 100) {
    for (int turn = 0; turn < turns + 100 && !source_.finished(); ++turn) {
      if (turn == turns) source_.stop();
      source_.refill({});
      carry(client_, server_);
      for (const Event& event : events_of(server_)) EXPECT_TRUE(target_.on_event(event));
      if (late_) place(*std::exchange(late_, std::nullopt));
      target_.release();
      carry(server_, client_);
      for (const Event& event : events_of(client_)) EXPECT_TRUE(source_.on_event(event, {}));
    }
    EXPECT_TRUE(source_.finished());
    EXPECT_GE(totals_.ops, static_cast<std::uint64_t>(turns) / 2);
    EXPECT_TRUE(damage_.harm == Harm::kNone || damage_.skipped < 0) << "no operation was harmed";
    return totals_.faults;
  }

 private:
  // An operation, with a copy of the bytes that it carries.
  struct Transfer {
    Operation operation;
    std::vector<std::byte> bytes;
  };
  struct End {
    Outbox outbox;
    std::deque<Transfer> arrived;
    std::vector<Event> done;
  };

  static std::byte* writable(const Operation& operation) {
    return const_cast<std::byte*>(operation.buffer.data());
  }

  Harm harm_for(const Operation& operation, const End& from) {
    const bool aimed = operation.kind == damage_.kind &&
                       operation.has_notice == damage_.with_notice &&
                       (&from == &server_) == damage_.from_server;
    return aimed && damage_.skipped-- == 0 ? damage_.harm : Harm::kNone;
  }

  void carry(End& from, End& to) {
    for (const Operation& operation : std::exchange(from.outbox.operations, {})) {
      const ConstBuffer& buffer = operation.buffer;
      Transfer transfer{operation, {buffer.data(), buffer.data() + buffer.size()}};
      const Harm harm = harm_for(operation, from);
      if (harm == Harm::kCorrupt) transfer.bytes.back() ^= std::byte{1};
      if (harm == Harm::kPlaceAgain) late_ = transfer;
      std::uint64_t value = word_of(operation);
      if (harm == Harm::kReorder) {
        overtaken_ = transfer;
      } else if (harm != Harm::kLose) {
        value = apply(transfer, to);
        if (harm == Harm::kDuplicate) apply(transfer, to);
        if (overtaken_ && operation.kind == overtaken_->operation.kind) {
          apply(*std::exchange(overtaken_, std::nullopt), to);
        }
      }
      from.done.push_back({.kind = Event::Kind::kDone, .id = operation.id, .value = value});
    }
  }

  std::uint64_t word_of(const Operation& operation) const {
    std::uint64_t word = 0;
    std::memcpy(&word, far_.bytes(operation.remote.offset, 8).data(), 8);
    return word;
  }

  void place(const Transfer& write) const {
    std::ranges::copy(write.bytes,
                      far_.bytes(write.operation.remote.offset, write.bytes.size()).begin());
  }

  std::uint64_t apply(const Transfer& transfer, End& to) {
    const Operation& operation = transfer.operation;
    const std::uint64_t before = word_of(operation);
    if (operation.kind == Kind::kWrite) place(transfer);
    if (operation.kind == Kind::kSend || operation.has_notice) to.arrived.push_back(transfer);
    if (operation.kind == Kind::kRead) {
      std::ranges::copy(far_.bytes(operation.remote.offset, transfer.bytes.size()),
                        writable(operation));
    }
    const bool adds = operation.kind == Kind::kFetchAdd;
    if (adds || (operation.kind == Kind::kCompareSwap && before == operation.expected)) {
      const std::uint64_t word = operation.operand + (adds ? before : 0);
      std::memcpy(far_.bytes(operation.remote.offset, 8).data(), &word, 8);
    }
    return before;
  }

  static std::vector<Event> events_of(End& end) {
    std::vector<Event> events = std::exchange(end.done, {});
    std::vector<Operation>& receives = end.outbox.receives;
    for (; !end.arrived.empty() && !receives.empty(); end.arrived.pop_front()) {
      const auto& [sent, bytes] = end.arrived.front();
      if (!sent.has_notice) std::ranges::copy(bytes, writable(receives.front()));
      events.push_back({.kind = sent.has_notice ? Event::Kind::kNotice : Event::Kind::kMessage,
                        .id = receives.front().id,
                        .size = bytes.size(),
                        .value = sent.notice});
      receives.erase(receives.begin());
    }
    return events;
  }

  Damage damage_;
  Context context_ = make_context();
  Arena near_;
  Arena far_;
  End client_;
  End server_;
  Totals totals_;
  Source source_;
  Target target_;
  std::optional<Transfer> overtaken_;
  std::optional<Transfer> late_;
};

Faults outcome(Op op, const Wire::Damage& damage, std::uint64_t size = 1001,
               std::uint32_t depth = 4) {
  return Wire({op, true, depth, size, /*seed=*/7}, damage).run();
}

TEST(Verifier, AnHonestWirePasses) {
  for (const Op op : {Op::kSend, Op::kWrite, Op::kRead, Op::kAtomic, Op::kMixed}) {
    for (const std::uint64_t size : {0, 1, 9, 20'000}) {
      for (const std::uint32_t depth : {1, 5, 40}) {
        EXPECT_EQ(outcome(op, {}, size, depth), Faults{})
            << kOpNames[static_cast<int>(op)] << " of " << size << " at depth " << depth;
      }
    }
  }
}

TEST(Verifier, CatchesEachHarmToAMessageOrANotice) {
  const std::pair<Harm, Faults> harms[] = {{Harm::kLose, {.lost = 1}},
                                           {Harm::kDuplicate, {.duplicated = 1}},
                                           {Harm::kReorder, {.reordered = 1}},
                                           {Harm::kCorrupt, {.corrupt = 1}}};
  for (const auto& [harm, expected] : harms) {
    EXPECT_EQ(outcome(Op::kSend, {harm, Kind::kSend}), expected);
    EXPECT_EQ(outcome(Op::kWrite, {harm, Kind::kWrite, true}), expected);
    if (harm == Harm::kCorrupt) continue;
    EXPECT_EQ(outcome(Op::kSend, {harm, Kind::kSend}, /*size=*/1), expected);
    EXPECT_NE(outcome(Op::kMixed, {harm, Kind::kSend}), Faults{});
  }
  EXPECT_EQ(outcome(Op::kSend, {.harm = Harm::kLose, .skipped = 399}), Faults{.lost = 1});
}

TEST(Verifier, ChecksTheServersMessagesToo) {
  EXPECT_EQ(outcome(Op::kSend, {.harm = Harm::kCorrupt, .from_server = true}, 1001, 1),
            Faults{.corrupt = 1});
  EXPECT_EQ(outcome(Op::kWrite, {.harm = Harm::kDuplicate, .from_server = true}),
            Faults{.duplicated = 1});
}

TEST(Verifier, CatchesAWriteThatLandsAfterItsNotice) {
  for (const int skipped : {20, 399}) {  // The last write's slot is never released.
    EXPECT_EQ(outcome(Op::kWrite, {Harm::kPlaceAgain, Kind::kWrite, true, false, skipped}),
              Faults{.late_writes = 1});
  }
  EXPECT_EQ(outcome(Op::kMixed, {Harm::kPlaceAgain, Kind::kWrite, true}), Faults{.late_writes = 1});
}

TEST(Verifier, CatchesAReadThatMissesAWrite) {
  EXPECT_GE(outcome(Op::kMixed, {Harm::kLose, Kind::kWrite}).corrupt, 1U);
  EXPECT_GE(outcome(Op::kMixed, {Harm::kCorrupt, Kind::kWrite}).corrupt, 1U);
  EXPECT_EQ(outcome(Op::kRead, {Harm::kLose, Kind::kRead}), Faults{.corrupt = 1});
}

TEST(Verifier, CatchesAnAtomicThatIsNotAppliedOnce) {
  for (const int skipped : {20, 199}) {  // Only the tally shows what the last one did.
    const auto harmed = [&](Harm harm, Kind kind) {
      return outcome(Op::kAtomic, {.harm = harm, .kind = kind, .skipped = skipped});
    };
    EXPECT_EQ(harmed(Harm::kDuplicate, Kind::kFetchAdd), Faults{.duplicated = 1});
    EXPECT_EQ(harmed(Harm::kLose, Kind::kFetchAdd), Faults{.lost = 1});
    EXPECT_EQ(harmed(Harm::kLose, Kind::kCompareSwap), Faults{.lost = 1});
  }
}

TEST(Meters, TheHistogramIsWithinOnePercent) {
  Histogram histogram;
  EXPECT_EQ(histogram.quantile(0.5), 0s);
  for (int i = 1; i <= 1000; ++i) histogram.add(i * 1us);
  EXPECT_NEAR(histogram.quantile(0.5).count(), 500'000, 5'000);
  EXPECT_NEAR(histogram.quantile(0.99).count(), 990'000, 9'900);
  histogram.add(Duration::max());
  EXPECT_EQ(histogram.quantile(1), Duration::max());
}

TEST(Meters, AStallStaysRecentForAsLongAsItLasted) {
  StallMeter meter;
  meter.on_completion(TimePoint(50ms));
  meter.on_completion(TimePoint(52ms));
  EXPECT_EQ(meter.recent(), 50ms);
  for (Duration at = 53ms; at < 200ms; at += 1ms) meter.on_completion(TimePoint(at));
  EXPECT_EQ(meter.recent(), 1ms);
  EXPECT_EQ(meter.longest(), 50ms);
}

class Served : public testing::Test {
 protected:
  ~Served() override { stop = true; }

  Result<Report> bench(const Workload& workload, std::size_t connections = 1) {
    return run_load(context, {{address}, workload, connections, 50ms}, stop);
  }
  // Greets the server as the client of `workload`.
  Result<RemoteSlice> greet(Connection& client, const Workload& workload) {
    std::array<std::byte, kControlBytesMax> hello{};
    client.send({hello.data(), encode_hello(workload, hello)}).value();
    return decode_welcome(client.receive(20s).value().bytes());
  }

  const Context context = make_context();
  const Engine engine = Engine::create(context).value();
  std::atomic<bool> stop = false;
  std::promise<Address> listening;
  const ServerOptions options{
      .address = Address::parse("127.0.0.1:0").value(),
      .memory_bytes_max = 8 << 20,
      .connections_max = 3,
      .on_listening = [this](const Address& at) { listening.set_value(at); }};
  std::jthread server{[this] { serve(context, options, stop).value(); }};
  const Address address = listening.get_future().get();
};

TEST_F(Served, RefusesWhatIsOverItsLimitsAndTakesTheMemoryBack) {
  const auto greedy = bench({Op::kWrite, true, kDepthMax, kOperationBytesMax});
  ASSERT_EQ(greedy.code(), Errc::kRefused);
  EXPECT_NE(greedy.error().message.find("limit of 8MiB"), std::string::npos);

  const Workload most = {.op = Op::kWrite, .size = 6 << 20};
  for (int round = 0; round < 2; ++round) {
    // The server frees a load a moment after its client has gone.
    const TimePoint deadline = Clock::now() + 20s;
    Result<Report> report = bench(most);
    while (!report && Clock::now() < deadline) report = bench(most);
    EXPECT_TRUE(report.value().passed());
  }
}

TEST_F(Served, RefusesOneConnectionTooMany) {
  const auto crowd = bench({.op = Op::kAtomic}, 4);
  ASSERT_EQ(crowd.code(), Errc::kRefused);
  EXPECT_NE(crowd.error().message.find("limit of 3 connections"), std::string::npos);
}

TEST_F(Served, AMalformedClientHarmsNoOther) {
  std::atomic<bool> enough = false;
  std::atomic<bool> running = false;
  ClientOptions steady{{address}, {Op::kMixed, true, 8, 20'000}, 1, 20s};
  steady.on_progress = [&](const Progress&) { running = true; };
  auto bystander =
      std::async(std::launch::async, [&] { return run_load(context, steady, enough); });
  while (!running) ASSERT_EQ(bystander.wait_for(1ms), std::future_status::timeout);

  for (const std::string& hello : {std::string(), std::string("hello?"), std::string(5000, 'x')}) {
    Connection client = engine.connect(address).value();
    EXPECT_TRUE(client.send(hello));
    EXPECT_EQ(decode_welcome(client.receive(20s).value().bytes()).code(), Errc::kRefused);
  }
  Connection client = engine.connect(address).value();
  EXPECT_EQ(greet(client, {.depth = 0}).code(), Errc::kRefused);
  client = engine.connect(address).value();
  EXPECT_TRUE(greet(client, {.size = 10}));
  EXPECT_TRUE(client.send(std::string(5000, 'x')));
  EXPECT_EQ(client.receive(20s).code(), Errc::kPeerLost);

  EXPECT_TRUE(bench({Op::kMixed, true, 8, 20'000}).value().passed());
  enough = true;
  EXPECT_TRUE(bystander.get().value().passed());
}

}  // namespace
}  // namespace dts::load
