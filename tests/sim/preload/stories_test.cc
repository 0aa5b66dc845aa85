// Short scenarios of a borrowed stream, and what it does with messages that no shim would send.
#include <gtest/gtest.h>

#include "tests/sim/preload/end.h"

namespace dts::preload::sim {
namespace {

using namespace std::chrono_literals;
using Outcome = BorrowedStream::Outcome;

class StreamStory : public testing::Test, protected Pair {
 protected:
  void exchange_messages() {
    for (int round = 0; round < 4; ++round) {
      for (End* end : {&a, &b}) {
        while (end->receive_message()) {
        }
        end->send_messages();
      }
    }
  }
  void run_for(Duration time) {
    for (const TimePoint until = now + time; now < until; now += 10ms) {
      exchange_messages();
      for (End* end : {&a, &b}) {
        end->tcp.receive(SIZE_MAX);
        end->watch_kernel();
        end->tick(now, path_in_doubt);
      }
    }
  }
  void borrow() {
    a.begin_borrowing();
    b.begin_borrowing();
    exchange_messages();
    ASSERT_TRUE(a.stream->moved() && b.stream->moved());
  }
  // Returns the result of the read that ended the loop.
  static long read_all(End& end) {
    long got = 1;
    while (got > 0) got = end.read(kWindowBytes);
    return got;
  }
  void deliver_to_b(MessageType type, std::uint64_t offset, std::size_t size = 0) {
    const auto header = Header{type, offset}.encode();
    b.inbox.emplace_back(header.begin(), header.end()).resize(header.size() + size);
    b.receive_message();
  }
  void expect_b_reset(std::string_view cause) {
    ASSERT_EQ(b.stream->outcome(), Outcome::kReset);
    EXPECT_EQ(b.stream->reset_cause(), cause);
    EXPECT_NE(b.tcp.poll() & POLLERR, 0U);
  }

  TimePoint now{};
  bool path_in_doubt = false;
};

TEST_F(StreamStory, UnreadKernelBytesComeFirstAndTheRestNeverTouchesTheKernel) {
  a.write(100);
  borrow();
  a.write(200);
  a.shut_down(false, true);
  run_for(10ms);
  EXPECT_EQ(read_all(b), 0);
  EXPECT_EQ(b.bytes_read, 300U);
  EXPECT_EQ(a.tcp.written(), 100U);
}

TEST_F(StreamStory, AKillIsAResetWhileBytesAreUnread) {
  borrow();
  a.write(100);
  a.kill();
  run_for(50ms);
  EXPECT_EQ(read_all(b), -ECONNRESET);
}

TEST_F(StreamStory, AKillIsAnEndOfFileOnceAllIsRead) {
  borrow();
  a.write(100);
  exchange_messages();
  b.read(100);
  run_for(50ms);
  a.kill();
  run_for(50ms);
  EXPECT_EQ(read_all(b), 0);
}

// The dts connection would wait out its session_timeout for a peer that is dead.
TEST_F(StreamStory, ADeadPeersFinDoesNotWaitForTheDtsConnection) {
  borrow();
  a.closed = true;
  a.tcp.close();
  b.tcp.receive(0);
  b.watch_kernel();
  EXPECT_EQ(b.read(1), 0);
}

TEST_F(StreamStory, ADeadPeersFinIsAResetIfItLeftBytesUnread) {
  borrow();
  b.write(100);
  a.tcp.close();
  b.tcp.receive(0);
  b.watch_kernel();
  EXPECT_EQ(b.read(1), -ECONNRESET);
}

TEST_F(StreamStory, AKernelSocketThatRefusesTheRestIsReset) {
  borrow();
  a.write(100);
  a.tcp.fails_once = true;
  a.hand_back();
  run_for(50ms);
  a.write(100);
  run_for(50ms);
  EXPECT_EQ(read_all(b), -ECONNRESET);
}

TEST_F(StreamStory, TwoWritersThatDoNotReadAreHandedBackUnlessAPathIsInDoubt) {
  borrow();
  for (End* end : {&a, &b}) EXPECT_EQ(end->write(2 * kWindowBytes), long{kWindowBytes});
  path_in_doubt = true;
  run_for(2 * kLimits.unread_max);
  EXPECT_EQ(a.write(1), -EAGAIN);
  path_in_doubt = false;
  run_for(50ms);
  for (End* end : {&a, &b}) EXPECT_EQ(end->write(kWindowBytes), long{kWindowBytes});
}

TEST_F(StreamStory, AHandBackThatThePeerNeverAnswersEndsInAReset) {
  borrow();
  b.write(100);
  b.hand_back();
  b.send_messages();
  b.tick(now);
  b.tick(now + kLimits.hand_back_max);
  expect_b_reset("the hand-back did not finish within session_timeout");
}

TEST_F(StreamStory, ReturnedBytesMayOvertakeTheStart) {
  a.begin_borrowing();
  b.begin_borrowing();
  a.send_messages();
  b.receive_message();
  b.write(100);
  a.hand_back();
  a.send_messages();
  b.receive_message();
  a.tcp.receive(SIZE_MAX);
  run_for(50ms);
  EXPECT_EQ(a.read(1000), 100);
}

TEST_F(StreamStory, TheEndOfFileDoesNotOvertakeAWritePastTheShim) {
  borrow();
  a.write_past_shim(10);
  a.shut_down(false, true);
  exchange_messages();
  EXPECT_NE(b.read(100), 0);
  run_for(50ms);
  EXPECT_EQ(read_all(b), -ECONNRESET);
}

TEST_F(StreamStory, AClosesEndOfFileDoesNotOvertakeAWritePastTheShim) {
  borrow();
  a.write(10);
  a.write_past_shim(10);
  a.close();
  exchange_messages();
  EXPECT_NE(read_all(b), 0);
}

TEST_F(StreamStory, AShortMessageResets) {
  borrow();
  b.inbox.emplace_back(Header::kBytes - 1, std::byte{3});
  b.receive_message();
  expect_b_reset("the peer sent a message of an unknown kind");
}

struct Malformed {
  const char* name;
  bool after_start;
  std::vector<std::tuple<MessageType, std::uint64_t, std::size_t>> messages;
  const char* cause;
};
void PrintTo(const Malformed& malformed, std::ostream* out) { *out << malformed.name; }

class MalformedMessages : public StreamStory, public testing::WithParamInterface<Malformed> {};

TEST_P(MalformedMessages, Resets) {
  GetParam().after_start ? borrow() : b.begin_borrowing();
  for (const auto& [type, offset, size] : GetParam().messages) deliver_to_b(type, offset, size);
  expect_b_reset(GetParam().cause);
}

constexpr const char* kUnknown = "the peer sent a message of an unknown kind";
constexpr const char* kOutOfTurn = "the peer sent a message out of turn";
constexpr const char* kNeverWritten = "the peer has read bytes that the shim never wrote";
constexpr const char* kPast = "the peer wrote past the shim";
constexpr const char* kOverrun = "the peer overran the window";

const Malformed kMalformed[] = {
    {"KindZero", true, {{MessageType{0}, 0, 0}}, kUnknown},
    {"KindTooHigh", true, {{MessageType{7}, 0, 0}}, kUnknown},
    {"StartBeforeReady", false, {{MessageType::kStart, 0, 0}}, kOutOfTurn},
    {"ReadyTwice", true, {{MessageType::kReady, 0, 0}}, kOutOfTurn},
    {"StartTwice", true, {{MessageType::kStart, 0, 0}}, kPast},
    {"HugeStart",
     false,
     {{MessageType::kReady, 0, 0}, {MessageType::kStart, UINT64_MAX, 0}},
     kPast},
    {"DataBeforeStart", false, {{MessageType::kReady, 0, 0}, {MessageType::kData, 0, 1}}, kOverrun},
    {"EndBeforeStart", false, {{MessageType::kReady, 0, 0}, {MessageType::kEnd, 0, 0}}, kOutOfTurn},
    {"DataAfterEnd", true, {{MessageType::kEnd, 0, 0}, {MessageType::kData, 0, 1}}, kOutOfTurn},
    {"StopWithBytes", true, {{MessageType::kStop, 0, 1}}, kOutOfTurn},
    {"ReportOfUnsentBytes", true, {{MessageType::kData, 1, 0}}, kNeverWritten},
    {"StopBeyondTheEnd", true, {{MessageType::kStop, UINT64_MAX, 0}}, kNeverWritten},
    {"Overrun",
     true,
     {{MessageType::kData, 0, kWindowBytes}, {MessageType::kData, 0, 1}},
     kOverrun},
};
INSTANTIATE_TEST_SUITE_P(, MalformedMessages, testing::ValuesIn(kMalformed),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace dts::preload::sim
