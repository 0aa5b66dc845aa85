// Allocations fail on one engine's thread and on its caller's, at each point in turn.
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>

#include "dts/callbacks.h"
#include "dts/dts.h"
#include "tests/host/allocation_failure.h"

namespace dts {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 20s;

Engine make_engine() {
  return Engine::create(Context::create({.paths = {{.name = "tcp"}}}).value()).value();
}

// The parameter is how many allocations in a row fail.
class ShortOfMemory : public testing::TestWithParam<std::size_t> {
 protected:
  ShortOfMemory() {
    const auto promise = std::make_shared<std::promise<void>>();
    const std::future<void> done = promise->get_future();
    Callbacks::submit(client, Operation::flush(), [promise](const auto&) {
      test::AllocationFailure::enlist_this_thread();
      promise->set_value();
    });
    done.wait();
  }

  // Repeats `round` with the failure one allocation later each time, until it comes too late.
  void sweep(const std::function<void()>& round) {
    for (spared_ = 0; !HasFailure(); ++spared_) {
      SCOPED_TRACE(spared_);
      round();
      if (!refused_) break;
    }
    EXPECT_GT(spared_, 0U);
  }
  template <typename Call>
  auto starved(Call call) {
    test::AllocationFailure failure(spared_, /*calls=*/0, /*refused=*/GetParam());
    auto result = failure.run(call);
    refused_ = failure.has_begun();
    return result;
  }

  Engine near = make_engine();
  Engine far = make_engine();
  Listener listener = far.listen("127.0.0.1:0").value();
  Connection client = near.connect(listener.address()).value();
  Connection server = listener.accept().value();

 private:
  std::size_t spared_ = 0;
  bool refused_ = false;
};

INSTANTIATE_TEST_SUITE_P(, ShortOfMemory, testing::Values(1, 40));

TEST_P(ShortOfMemory, ABatchSendsWhatItsResultsSayAndNothingElse) {
  const std::array operations{Operation::send("starved"), Operation::flush()};
  sweep([&] {
    Result<Batch> batch = starved([&] { return client.submit(operations); });
    const Errc outcome = batch ? batch->wait(kPatience).code() : batch.code();
    EXPECT_TRUE(outcome == Errc::kOk || outcome == Errc::kExhausted);
    ASSERT_TRUE(client.send("next"));
    if (batch && batch->results()[0].status != Errc::kNotApplied) {
      EXPECT_EQ(server.receive(kPatience).value().text(), "starved");
    }
    EXPECT_EQ(server.receive(kPatience).value().text(), "next");
  });
}

TEST_P(ShortOfMemory, AReceiveThatFailsLosesNothing) {
  const std::string text(2000, 't');
  sweep([&] {
    ASSERT_TRUE(server.send(text) && server.flush());
    Result<Message> message = starved([&] { return client.receive(kPatience); });
    if (message.code() == Errc::kExhausted) message = client.receive(kPatience);
    EXPECT_EQ(message.value().text(), text);
  });
}

TEST_P(ShortOfMemory, ASendThatTimesOutGivesItsBufferBackOrEndsItsConnection) {
  const std::string text(100'000, 't');
  sweep([&] {
    Connection sender = near.connect(listener.address()).value();
    Connection receiver = listener.accept(kPatience).value();
    ASSERT_TRUE(sender.send("warm") && receiver.receive(kPatience));
    auto buffer = std::make_unique<std::string>(text);
    const Errc sent = starved([&] { return sender.send(*buffer, 0s).code(); });
    std::ranges::fill(*buffer, '!');
    buffer.reset();
    const Result<Message> got = receiver.receive(sent == Errc::kExhausted ? 0s : kPatience);
    EXPECT_TRUE(got ? got->text() == text : sent != Errc::kOk && got.code() != Errc::kClosed);
    sender.abort();
  });
}

TEST_P(ShortOfMemory, AListenersReceiveThatFailsLosesNothing) {
  const std::string text(2000, 't');
  sweep([&] {
    Listener own = near.listen(listener.address().with_port(0)).value();
    Connection sender = far.connect(own.address()).value();
    ASSERT_TRUE(sender.send(text) && sender.flush());
    Result<Incoming> incoming = starved([&] { return own.receive(kPatience); });
    if (incoming.code() == Errc::kExhausted) incoming = own.receive(kPatience);
    // A shortage may also end the connection, whose messages can then still be received.
    EXPECT_EQ(incoming.value().message.value().text(), text);
  });
}

TEST_P(ShortOfMemory, TimeoutsAndQueriesStillAnswer) {
  sweep([&] {
    const auto [late, info] = starved([&] {
      return std::pair{client.receive(0s).code(), client.info().code()};
    });
    EXPECT_TRUE(late == Errc::kTimedOut || late == Errc::kExhausted);
    EXPECT_TRUE(info == Errc::kOk || info == Errc::kExhausted);
  });
}

TEST_P(ShortOfMemory, OpeningFailsAlone) {
  const Address any = listener.address().with_port(0);
  sweep([&] {
    const auto listening = starved([&] { return near.listen(any); });
    EXPECT_TRUE(listening || listening.code() == Errc::kExhausted);
  });
  sweep([&] {
    auto opened = starved([&] { return near.connect(listener.address(), kPatience); });
    EXPECT_NE(opened.code(), Errc::kTimedOut);
    while (listener.accept(0s)) {
    }
    EXPECT_TRUE(client.flush(kPatience));
  });
}

TEST_P(ShortOfMemory, AnAdoptionThatFailsClosesItsSocket) {
  sweep([&] {
    // Not TCP, so it fails even with memory.
    int ends[2];
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    (void)starved([&] {
      try {
        Callbacks::adopt(near, ends[0], Role::kConnecting, [](const auto&) {});
      } catch (const std::bad_alloc&) {
      }
      return client.info();
    });
    ASSERT_TRUE(client.info());  // The engine has finished every earlier call.
    char byte = 0;
    EXPECT_EQ(read(ends[1], &byte, 1), 0);
    close(ends[1]);
  });
}

TEST_P(ShortOfMemory, AConnectionCanAlwaysBeEnded) {
  for (const bool in_background : {false, true}) {
    sweep([&] {
      std::optional doomed = near.connect(listener.address()).value();
      Connection peer = listener.accept(kPatience).value();
      (void)starved([&] {
        if (in_background) Callbacks::release(std::move(*doomed));
        doomed.reset();
        return client.flush(kPatience);
      });
      EXPECT_NE(peer.receive(kPatience).code(), Errc::kTimedOut);
    });
  }
}

}  // namespace
}  // namespace dts
