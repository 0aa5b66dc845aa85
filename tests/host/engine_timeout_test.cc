// Calls of an Engine that time out or are interrupted while they use their caller's buffer.
#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <future>

#include "tests/host/engine_rig.h"

namespace dts::test {
namespace {

using namespace std::chrono_literals;
using Timeouts = EngineRig;

// Each is longer than the one before, so that the calls give up at every stage, and then succeed.
template <typename Round>
void with_growing_timeouts(Round round) {
  int successes = 0;
  for (std::chrono::nanoseconds timeout = 1us; successes < 2 && !testing::Test::HasFailure();
       timeout *= 3) {
    successes += round(timeout) ? 1 : 0;
  }
}

bool is_all(const std::string& bytes, char letter) {
  return bytes.find_first_not_of(letter) == std::string::npos;
}

TEST_F(Timeouts, AWriteGoesOnWithItsBytesAsTheyWere) {
  char letter = 'a';
  with_growing_timeouts([&](auto timeout) {
    std::ranges::fill(source, ++letter);
    const Result<> written = client.write(local.buffer(), slice, letter, timeout);
    std::ranges::fill(source, '!');
    EXPECT_TRUE(written || says(written, "still pending"));
    EXPECT_EQ(server.receive(kPatience).value().notice(), letter);
    EXPECT_TRUE(is_all(target, letter));
    EXPECT_TRUE(client.flush(kPatience));
    return written.code() == Errc::kOk;
  });
}

TEST_F(Timeouts, AReadTouchesItsBufferNoMore) {
  with_growing_timeouts([&](auto timeout) {
    const Result<> read = client.read(local.buffer(), slice, timeout);
    EXPECT_TRUE(read ? source == target : read.code() == Errc::kTimedOut);
    std::ranges::fill(source, '!');
    EXPECT_TRUE(client.flush(kPatience));
    EXPECT_TRUE(is_all(source, '!'));
    return read.code() == Errc::kOk;
  });
}

TEST_F(Timeouts, AReceiveIntoARegionTouchesItNoMoreAndLosesNothing) {
  char letter = 'a';
  with_growing_timeouts([&](auto timeout) {
    std::ranges::fill(source, ++letter);
    Batch sent =
        client.submit(std::array{Operation::send(local.buffer()), Operation::send("then")}).value();
    const Result<Received> received = server.receive_into(shared.buffer(), timeout);
    std::string got = target;
    std::ranges::fill(target, '!');
    if (!received) {
      EXPECT_TRUE(says(received, "nothing is lost"));
      EXPECT_EQ(server.receive_into(got, kPatience).value().size, got.size());
    }
    EXPECT_TRUE(is_all(got, letter) && next_text() == "then" && sent.wait(kPatience));
    EXPECT_TRUE(is_all(target, '!'));
    return received.code() == Errc::kOk;
  });
}

TEST_F(Timeouts, ACancelledBatchPassesItsMessagesOnInOrder) {
  constexpr std::size_t kSize = 300'000;
  const std::array sends{Operation::send(local.buffer(0, kSize)), Operation::send("small"),
                         Operation::write("", slice).with_notice(7)};
  const std::array receives{Operation::receive(shared.buffer(0, kSize)),
                            Operation::receive(shared.buffer(kSize, 5)),
                            Operation::receive(Buffer())};
  with_growing_timeouts([&](auto timeout) {
    Batch sent = client.submit(sends).value();
    Batch batch = server.submit(receives).value();
    const bool finished = batch.wait(timeout).code() == Errc::kOk;
    batch.cancel();
    std::vector<std::size_t> sizes;
    for (const Event& result : batch.results()) {
      sizes.push_back(result.status == Errc::kOk
                          ? result.size
                          : server.receive(kPatience).value().bytes().size());
    }
    EXPECT_EQ(sizes, (std::vector<std::size_t>{kSize, 5, 0}));
    EXPECT_TRUE(sent.wait(kPatience));
    return finished;
  });
}

TEST_F(Timeouts, AReceiveIntoABufferFollowsOneThatTimedOutAndKeepsToItsSize) {
  std::string text(5, '?');
  EXPECT_EQ(server.receive(0s).code(), Errc::kTimedOut);
  EXPECT_EQ(server.receive_into(text, 0s).code(), Errc::kTimedOut);
  ASSERT_TRUE(client.send("too long") && client.write("", slice, 9));
  EXPECT_TRUE(says(server.receive_into(text), "8 bytes, over the limit of 5"));
  EXPECT_EQ(next_text(), "too long");
  EXPECT_EQ(server.receive_into(text).value().notice, 9U);

  EXPECT_EQ(server.receive(0s).code(), Errc::kTimedOut);
  ASSERT_TRUE(client.send("held") && client.close());
  EXPECT_EQ(server.receive_into(Buffer(text.data(), 3)).code(), Errc::kTooSmall);
  EXPECT_EQ(server.receive_into(text).value().size, 4U);
  EXPECT_EQ(text, "held?");
  EXPECT_EQ(server.receive_into(text).code(), Errc::kClosed);
  EXPECT_EQ(server.receive_into({nullptr, 1}).code(), Errc::kInvalidArgument);
}

using Interrupts = EngineRig;

TEST_F(Interrupts, OneThatComesEarlyEndsTheNextCallThatWaitsAndNoOther) {
  const Interrupter self = Interrupter::for_this_thread().value();
  Batch batch = client.submit(std::array{Operation::receive(source)}).value();
  const std::function<Errc()> calls[] = {
      [&] { return server.receive().code(); },
      [&] { return listener.accept().code(); },
      [&] { return listener.receive().code(); },
      [&] { return batch.wait().code(); },
      [&] {
        return Batch::wait_any({&batch, 1}).code();
      },
  };
  for (const auto& call : calls) {
    self.interrupt();
    self.interrupt();
    EXPECT_TRUE(client.info());
    EXPECT_EQ(call(), Errc::kInterrupted);
    EXPECT_EQ(server.receive(0s).code(), Errc::kTimedOut);
  }
}

TEST_F(Interrupts, AnotherThreadEndsOneCallWhetherItPollsOrNot) {
  // One of the two threads is the poller, and the other sleeps beside it.
  for (int round = 0; round < 10; ++round) {
    std::array<std::promise<Interrupter>, 2> handles;
    std::array<std::future<Errc>, 2> outcomes;
    for (std::size_t i = 0; i < 2; ++i) {
      outcomes[i] = std::async(std::launch::async, [&, i] {
        handles[i].set_value(Interrupter::for_this_thread().value());
        return server.receive().code();
      });
    }
    const std::size_t chosen = round % 2;
    ASSERT_TRUE(client.flush());
    handles[chosen].get_future().get().interrupt();
    EXPECT_EQ(outcomes[chosen].get(), Errc::kInterrupted);
    ASSERT_TRUE(client.send("for the other"));
    EXPECT_EQ(outcomes[1 - chosen].get(), Errc::kOk);
  }
}

TEST_F(Interrupts, ASignalHandlerEndsASendWhichGoesOnWithACopy) {
  static std::optional<Interrupter> self;
  self = Interrupter::for_this_thread().value();
  std::signal(SIGUSR1, [](int) { self->interrupt(); });
  const std::jthread signaller([&, sender = pthread_self()] {
    EXPECT_EQ(server.receive(kPatience, 0).code(), Errc::kTooSmall);  // The send is under way.
    pthread_kill(sender, SIGUSR1);
  });
  const Result<> sent = client.send(local.buffer());
  std::ranges::fill(source, '!');
  EXPECT_TRUE(sent.code() == Errc::kInterrupted && says(sent, "still pending"));
  EXPECT_TRUE(is_all(next_text(), 's'));
}

TEST_F(Interrupts, ACallNeitherLetsABlockedSignalInNorLeavesAnotherBlocked) {
  sigset_t blocked, before, after, pending;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR2);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  raise(SIGUSR2);  // It would end the process.
  EXPECT_EQ(client.receive(std::chrono::milliseconds(5)).code(), Errc::kTimedOut);
  EXPECT_TRUE(client.flush());
  sigpending(&pending);
  ASSERT_TRUE(sigismember(&pending, SIGUSR2));
  EXPECT_EQ(sigwaitinfo(&blocked, nullptr), SIGUSR2);
  pthread_sigmask(SIG_SETMASK, &before, &after);
  for (int number = 1; number < SIGRTMIN; ++number) {
    EXPECT_EQ(sigismember(&after, number) == 1, number == SIGUSR2) << number;
  }
}

}  // namespace
}  // namespace dts::test
