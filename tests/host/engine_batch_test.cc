// Batches of an Engine.
#include <poll.h>

#include <algorithm>
#include <future>

#include "tests/host/engine_rig.h"

namespace dts::test {
namespace {

using namespace std::chrono_literals;
using Op = Operation;
using Batches = EngineRig;

bool is_readable(int fd, std::chrono::milliseconds wait) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return poll(&watched, 1, static_cast<int>(wait.count())) == 1;
}

TEST_F(Batches, OneLongerThanTheQueueFinishesWhileItsCallerMakesNoCall) {
  constexpr std::size_t kPage = 4096;
  std::vector<Op> pages;
  for (std::size_t at = 0; at < source.size(); at += kPage) {
    std::fill_n(source.data() + at, kPage, static_cast<char>(at / kPage));
    pages.push_back(Op::write(local.buffer(at, kPage), slice.cut(at)).with_id(at));
  }
  pages.push_back(Op::send("stored").with_link());
  Batch batch = client.submit(std::exchange(pages, {})).value();
  spin_until([&] { return !batch.results().empty(); });
  EXPECT_EQ(batch.results().size(), 257U);
  EXPECT_EQ(batch.results()[255].id, 255 * kPage);
  EXPECT_EQ(batch.results()[255].size, kPage);
  EXPECT_TRUE(batch.test() && batch.wait(0s));
  EXPECT_EQ(next_text(), "stored");
  EXPECT_EQ(target, source);
}

TEST_F(Batches, ReceivesListsAndOtherOperationsKeepTheirPlacesInTheResults) {
  std::string head(2, '?'), tail(8, '?'), word(8, '?'), large(100'000, '?');
  auto list = std::make_unique<std::array<Buffer, 2>>(std::array<Buffer, 2>{head, tail});
  std::vector operations{Op::receive(*list).with_id(1), Op::read(word, slice).with_id(2),
                         Op::receive(large).with_id(3), Op::send("go").with_id(4)};
  operations.resize(40, Op::receive(Buffer()));  // More than the queue takes at once.
  Batch batch = client.submit(operations).value();
  list.reset();
  EXPECT_EQ(next_text(), "go");
  ASSERT_TRUE(server.send("in parts") && server.send(std::string(large.size(), 'L')));
  for (int i = 4; i < 40; ++i) ASSERT_TRUE(server.send(""));
  ASSERT_TRUE(batch.wait(kPatience));
  for (std::size_t i = 0; i < 4; ++i) EXPECT_EQ(batch.results()[i].id, i + 1);
  EXPECT_EQ(batch.results()[0].kind, Event::Kind::kMessage);
  EXPECT_EQ(head + tail + word, "in parts??" + target.substr(0, 8));
  EXPECT_EQ(large, std::string(large.size(), 'L'));
}

TEST_F(Batches, AnOperationFailsAloneAndTheWaitNamesTheFirst) {
  const std::array operations{Op::flush(), Op::write("long", slice.cut(0, 2)),
                              Op::send("never").with_link(), Op::send("still")};
  Batch batch = client.submit(operations).value();
  const Result<> waited = batch.wait(kPatience);
  EXPECT_TRUE(waited.code() == Errc::kOutOfBounds && says(waited, "operation 1"));
  EXPECT_EQ(batch.results()[2].status, Errc::kCancelled);
  EXPECT_EQ(next_text(), "still");
}

TEST_F(Batches, MisuseIsNamedAndNothingIsPosted) {
  const Op send = Op::send("never");
  const std::vector<Buffer> list(kBuffersMax + 1);
  const std::pair<std::vector<Op>, const char*> cases[] = {
      {std::vector(kBatchOperationsMax + 1, send), "over the limit of 65536"},
      {{send, Op::send({nullptr, 1})}, "operation 1 has a null buffer"},
      {{send, Op::send(list)}, "over 32 buffers"},
      {{send, Op::send("x").with_notice(1)}, "is no write"},
      {{Op::receive(source), Op::send("x").with_link()}, "no operation before it"},
      {{send, Op::close(), send}, "operation 2 follows a close"},
      {{send, {.kind = static_cast<Op::Kind>(99)}}, "no known kind"},
  };
  for (const auto& [operations, words] : cases) {
    const Result<Batch> refused = client.submit(operations);
    EXPECT_TRUE(refused.code() == Errc::kInvalidArgument && says(refused, words)) << words;
  }
  Batch batch = client.submit({}).value();
  EXPECT_TRUE(batch.wait());
  EXPECT_TRUE(says(batch.wait(), "already been waited for"));
  EXPECT_TRUE(says(Batch::wait_any({&batch, 1}), "no batch left"));
  EXPECT_TRUE(says(Batch().wait(), "no batch") && says(Batch().fd(), "no batch"));
  std::array mixed{client.submit({}).value(), server.submit({}).value()};
  EXPECT_TRUE(says(Batch::wait_any(mixed), "different engines"));
  ASSERT_TRUE(client.send("first") && client.close());
  EXPECT_EQ(next_text(), "first");
  EXPECT_EQ(client.submit({&send, 1}).code(), Errc::kClosed);
}

TEST_F(Batches, OnlyOneThreadWaitsAndAnotherMayCancel) {
  Batch batch = client.submit(std::array{Op::receive(source)}).value();
  auto waited = std::async([&] {
    Result<> result = batch.wait();
    while (says(result, "already waiting")) result = batch.wait();
    return result.code();
  });
  spin_until([&] { return says(batch.wait(0s), "already waiting"); });
  batch.cancel();
  EXPECT_EQ(waited.get(), Errc::kCancelled);
}

TEST_F(Batches, AnyOfSeveralIsAwaitedOrWatchedThroughItsDescriptor) {
  Connection other = near.connect(listener.address()).value();
  Connection other_server = listener.accept().value();
  std::array<std::string, 2> texts{"??", "??"};
  std::array batches{client.submit(std::array{Op::receive(texts[0])}).value(), Batch(),
                     other.submit(std::array{Op::receive(texts[1])}).value()};
  const int fd = batches[0].fd().value();
  EXPECT_EQ(Batch::wait_any(batches, 1ms).code(), Errc::kTimedOut);
  EXPECT_TRUE(says(batches[0].wait(0s), "goes on") && !batches[0].test());

  ASSERT_TRUE(other_server.send("b"));
  ASSERT_EQ(Batch::wait_any(batches, kPatience).value(), 2U);
  EXPECT_TRUE(is_readable(batches[2].fd().value(), 0ms) && batches[2].wait(0s));
  EXPECT_FALSE(is_readable(fd, 0ms));
  ASSERT_TRUE(server.send("a"));
  EXPECT_TRUE(is_readable(fd, kPatience));
  EXPECT_EQ(Batch::wait_any(batches, 0s).value(), 0U);
  EXPECT_EQ(texts[0] + texts[1], "a?b?");
}

TEST_F(Batches, DestroyingOneGivesItsBuffersBackAndDropsWhatHadNotBegun) {
  const std::vector sends(20, Op::send(local.buffer(0, 100'000)));
  std::vector<Errc> statuses;
  {
    Batch batch = client.submit(sends).value();
    batch.cancel();
    for (const Event& result : batch.results()) statuses.push_back(result.status);
    const Batch dropped = client.submit(sends).value();
  }
  std::ranges::fill(source, '!');
  EXPECT_EQ(std::ranges::count(statuses, Errc::kOutcomeUnknown), 16);
  EXPECT_EQ(std::ranges::count(statuses, Errc::kNotApplied), 4);
  for (int i = 0; i < 16; ++i) EXPECT_EQ(next_text(), std::string(100'000, 's'));
  ASSERT_TRUE(client.send("next"));
  EXPECT_EQ(next_text(), "next");
}

TEST_F(Batches, TheEndOfTheConnectionFinishesOneThatWaitsForRoom) {
  // The unread message keeps the connection from closing, and the sends have all completed or not
  // begun, so no event but kWritable can tell of the end.
  ASSERT_TRUE(server.send("unread") && server.flush());
  Batch batch = client.submit(std::vector(100, Op::send(local.buffer(0, 8000)))).value();
  spin_until([&] { return client.info()->condition == Condition::kSlowReceiver; });
  server.abort();
  EXPECT_EQ(batch.wait(kPatience).code(), Errc::kPeerLost);
  EXPECT_EQ(batch.results().back().status, Errc::kNotApplied);
  EXPECT_EQ(client.receive().value().text(), "unread");
}

}  // namespace
}  // namespace dts::test
