// Seeded runs of two programs over a borrowed stream. DTS_SIM_SEEDS=FIRST-LAST or
// DTS_SIM_SEEDS=SEED picks them, and DTS_SIM_TRACE=1 prints every step that changes something.
#include <gtest/gtest.h>

#include <cinttypes>
#include <map>

#include "tests/sim/preload/end.h"
#include "tests/sim/random.h"
#include "tests/sim/violation.h"

namespace dts::preload::sim {
namespace {

using namespace std::chrono_literals;
using dts::sim::Random;
using dts::sim::require;

constexpr std::uint64_t kSeedsByDefault = 3000;
constexpr int kFailuresMax = 5;
constexpr Duration kTimeMax = 1000s;

enum Step { kRead, kWrite, kSendMessages, kReceiveMessage, kReceive, kWatch, kBegin, kSteps };
// The first three harm no stream.
enum Fault { kHandBack, kShare, kPause, kClose, kAbort, kShutRead, kKill, kStop, kCut, kBypass };
constexpr std::array kStepNames = {"read",     "write", "send dts", "recv dts",
                                   "recv tcp", "watch", "begin"};
constexpr std::array kFaultNames = {"hand back", "share", "pause", "close", "abort",
                                    "shut read", "kill",  "stop",  "cut",   "bypass"};

// What one end does, and how eagerly.
struct Plan {
  std::uint64_t bytes = 0;
  std::uint64_t bytes_before_reading = 0;
  std::size_t call_bytes_max = 0;
  bool polls = false;
  bool sends_end = false;  // Or else it closes once it has written and read everything.
  bool path_in_doubt = false;
  std::array<unsigned, kSteps> percent{};
  TimePoint stopped_until{};
  bool shared = false;  // Another process holds the socket, and goes on after the hand-back.
  bool write_failed = false;
};

class Run {
 public:
  explicit Run(std::uint64_t seed) : random_(seed), harmless_(random_.percent(50)) {
    for (const int side : {0, 1}) make_plan(end(side), plans_[side]);
  }

  void play(std::map<std::string, std::uint64_t>& seen) {
    const unsigned fault_odds = random_.pick({20, 100, 400, 100'000});
    while (!is_over(pair_.a) || !is_over(pair_.b)) {
      require(now_ < TimePoint(kTimeMax), "deadlock");
      const int side = static_cast<int>(random_.below(2));
      if (now_ >= plans_[side].stopped_until && random_.below(fault_odds) == 0) inject_fault(side);
      const auto step = static_cast<Step>(random_.below(kSteps));
      if (random_.percent(plans_[side].percent[step])) take(side, step);
      if (random_.below(60) == 0) pass_time();
    }
    for (const int side : {0, 1}) {
      const End& one = end(side);
      if (!harmed_) {
        require(!one.saw_error, "a reset with no fault");
        require(one.bytes_read == plans_[1 - side].bytes, "bytes were lost with no fault");
      }
      if (!one.stream || !one.stream->moved()) continue;
      constexpr std::array kOutcomes = {"handed back", "unread", "lost", "peer reset", "reset"};
      ++seen[kOutcomes.at(static_cast<std::size_t>(one.stream->outcome()))];
    }
  }

 private:
  End& end(int side) { return side == 0 ? pair_.a : pair_.b; }
  static bool is_over(const End& one) { return one.closed && !one.is_borrowed(); }

  void make_plan(End& one, Plan& plan) {
    one.tcp.capacity = random_.pick({kWindowBytes / 16, kWindowBytes, 3 * kWindowBytes});
    if (random_.percent(20)) one.tcp.pressure = random_.between(4000, 40'000);
    plan.bytes = random_.below(random_.pick<std::size_t>({1, 100, 50'000, 5 * kWindowBytes}));
    plan.call_bytes_max = 1 + plan.bytes / random_.pick({1, 8, 40});
    // Plain TCP would take this much, so a borrowed stream must not deadlock on it.
    if (random_.percent(30)) plan.bytes_before_reading = std::min(plan.bytes, one.tcp.capacity);
    plan.polls = random_.percent(70);
    plan.sends_end = random_.percent(60);
    plan.path_in_doubt = random_.percent(3);
    for (unsigned& percent : plan.percent) percent = random_.pick({10, 50, 100, 100});
  }

  void pass_time() {
    now_ += 10ms;
    for (const int side : {0, 1}) {
      if (now_ < plans_[side].stopped_until) continue;
      end(side).tick(now_, plans_[side].path_in_doubt);
      check(side, "tick");
    }
  }

  void take(int side, Step step) {
    End& one = end(side);
    if (step == kReceive) one.tcp.receive(random_.below(kWindowBytes));
    if (now_ >= plans_[side].stopped_until) {
      if ((step == kRead || step == kWrite) && may_call(side)) call(side, step);
      if (step == kSendMessages) one.send_messages();
      if (step == kReceiveMessage) one.receive_message();
      if (step == kWatch) one.watch_kernel();
      if (step == kBegin) one.begin_borrowing();
    }
    check(side, kStepNames[step]);
  }

  bool may_call(int side) {
    return !end(side).closed && !(plans_[side].shared && end(side).is_borrowed());
  }

  void call(int side, Step step) {
    End& one = end(side);
    Plan& plan = plans_[side];
    const Plan& peer = plans_[1 - side];
    const auto may = [&](std::uint32_t event) { return !plan.polls || (one.poll() & event) != 0; };
    const std::uint64_t left = plan.write_failed ? 0 : plan.bytes - one.bytes_written;
    if (step == kRead) {
      const bool due = left == 0 || one.bytes_written >= plan.bytes_before_reading;
      if (due && may(POLLIN)) one.read(random_.between(1, peer.call_bytes_max));
    } else if (left != 0) {
      if (!may(POLLOUT)) return;
      const long sent = one.write(std::min(left, random_.between(1, plan.call_bytes_max)));
      plan.write_failed = sent < 0 && sent != -EAGAIN;
    } else if (plan.sends_end && !one.shut_writing) {
      one.shut_down(false, true);
    } else if (one.saw_end || (!plan.sends_end && one.bytes_read == peer.bytes)) {
      one.close();
    }
  }

  void inject_fault(int side) {
    End& one = end(side);
    Plan& plan = plans_[side];
    const auto what = static_cast<Fault>(random_.below((harmless_ ? kPause : kBypass) + 1));
    if (one.killed || (!may_call(side) && what != kKill && what != kStop && what != kCut)) return;
    harmed_ |= what > kPause;
    if (what == kHandBack) one.hand_back();
    if (what == kHandBack && random_.percent(30)) end(1 - side).hand_back();
    if (what == kShare && one.is_borrowed())
      plan.shared = true, one.close(BorrowedStream::Closing::kShared);
    if (what == kPause) plan.stopped_until = now_ + random_.up_to(100ms);
    if (what == kClose) one.close();
    if (what == kAbort) one.close(BorrowedStream::Closing::kAbortive);
    if (what == kShutRead) one.shut_down(true, false);
    if (what == kKill && !is_over(one)) one.kill();
    if (what == kStop && !std::exchange(stopped_, true)) {
      plan.stopped_until = now_ + random_.up_to(random_.pick<Duration>({2s, 5s, 40s}));
    }
    if (what == kCut) one.drop_connection(random_.below(4));
    if (what == kBypass && !one.shut_writing && one.bytes_written < plan.bytes) {
      one.write_past_shim(std::min<std::uint64_t>(plan.bytes - one.bytes_written, 50));
    }
    check(side, kFaultNames[what]);
  }

  void check(int side, const char* step) {
    static const bool traces = std::getenv("DTS_SIM_TRACE") != nullptr;
    if (traces) trace(side, step);
    end(side).check_wake_ups();
  }

  void trace(int side, const char* step) {
    std::string state;
    for (End* one : {&pair_.a, &pair_.b}) {
      std::array<char, 128> text{};
      std::snprintf(text.data(), text.size(),
                    " | phase %2d read %6" PRIu64 " wrote %6" PRIu64
                    " inbox %zu kernel %6zu %04x shut %d closed %d",
                    one->stream ? static_cast<int>(one->stream->phase()) : -1, one->bytes_read,
                    one->bytes_written, one->inbox.size(), one->tcp.unread(), one->tcp.poll(),
                    one->shut_writing, one->closed);
      state += text.data();
    }
    if (std::exchange(traced_, state) == state) return;
    std::printf("%c %-9s%s\n", "ab"[side], step, state.c_str());
  }

  Random random_;
  bool harmless_;
  bool harmed_ = false;
  bool stopped_ = false;
  Pair pair_;
  std::array<Plan, 2> plans_;
  TimePoint now_{};
  std::string traced_;
};

TEST(StreamSeeds, KeepEveryPromise) {
  std::uint64_t first = 1;
  std::uint64_t last = kSeedsByDefault;
  if (const char* range = std::getenv("DTS_SIM_SEEDS")) {
    char* rest = nullptr;
    last = first = std::strtoull(range, &rest, 10);
    if (*rest == '-') last = std::strtoull(rest + 1, &rest, 10);
    ASSERT_TRUE(*rest == '\0' && first <= last) << "DTS_SIM_SEEDS must be SEED or FIRST-LAST";
  }
  std::map<std::string, std::uint64_t> seen;
  int failures = 0;
  for (std::uint64_t seed = first; seed <= last && failures < kFailuresMax; ++seed) {
    try {
      sim::Run(seed).play(seen);
    } catch (const dts::sim::Violation& violation) {
      ++failures;
      ADD_FAILURE() << violation.what() << "; replay with DTS_SIM_SEEDS=" << seed;
    }
  }
  if (failures != 0 || last - first + 1 < kSeedsByDefault) return;
  EXPECT_EQ(seen.size(), 5U) << "a stream never ended in one of its ways";
  for (const auto& [outcome, count] : seen) {
    std::printf("%10" PRIu64 " %s\n", count, outcome.c_str());
    EXPECT_GE(count, (last - first) / 1000) << "too few streams ended as: " << outcome;
  }
}

}  // namespace
}  // namespace dts::preload::sim
