// Sends and receives, tagged and not.
#include <sys/mman.h>

#include <cstring>
#include <thread>

#include "tests/libfabric/node.h"

namespace dts::test {
namespace {

TEST_P(Pair, AMessageOfAnySizeArrivesWhetherOrNotItsReceiveWaits) {
  for (const bool waits : {true, false}) {
    for (const std::size_t size : kSizes) {
      const std::string sent = pattern(size, waits);
      std::string got(size + 1, '!');
      if (waits) receive(got, 5);
      ASSERT_EQ(fi_tsenddata(a.ep, sent.data(), size, nullptr, 77, to_b, 5, nullptr), 0);
      const bool is_eager = size <= 65536;
      if (is_eager) a.done();
      if (!waits) settle(), receive(got, 5);
      const fi_cq_err_entry entry = b.done();
      EXPECT_EQ(entry.flags, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
      EXPECT_EQ(std::tuple(entry.op_context, entry.len, entry.tag, entry.data),
                std::tuple(&got, size, 5U, 77U));
      EXPECT_TRUE(got == sent + '!') << size;
      if (!is_eager) a.done();
    }
  }
}

TEST_P(Pair, AMessageThatIsTooLongIsCutAndSaysByHowMuch) {
  for (const std::size_t size : {100, 20'000, 300'000}) {
    const std::string sent = pattern(size);
    std::string got(size, '!');
    ASSERT_EQ(fi_trecv(b.ep, got.data(), size - 10, nullptr, to_a, 9, 0, nullptr), 0);
    send(sent, 9);
    const fi_cq_err_entry entry = b.next();
    EXPECT_EQ(std::tuple(entry.err, entry.len, entry.olen, entry.tag),
              std::tuple(FI_ETRUNC, size - 10, 10U, 9U));
    EXPECT_TRUE(got == sent.substr(0, size - 10) + "!!!!!!!!!!");
    a.done();
  }
}

TEST_P(Pair, ListsOfBuffersMayDifferAtTheTwoEnds) {
  for (const std::size_t size : {30, 30'000, 300'000}) {
    std::string sent = pattern(size);
    std::string got(size, '!');
    const iovec from[] = {{&sent[0], 7}, {nullptr, 0}, {&sent[7], size - 7}};
    const iovec into[] = {{&got[0], size - 11}, {&got[size - 11], 11}};
    ASSERT_EQ(fi_recvv(b.ep, into, nullptr, 2, FI_ADDR_UNSPEC, nullptr), 0);
    ASSERT_EQ(fi_sendv(a.ep, from, nullptr, 3, to_b, nullptr), 0);
    EXPECT_EQ(b.done().flags, FI_RECV | FI_MSG);
    EXPECT_EQ(a.done().flags, FI_SEND | FI_MSG);
    EXPECT_TRUE(got == sent);
  }
}

TEST_P(Pair, ALargeMessageThatNobodyWantsYetHoldsUpNoOther) {
  const std::string large = pattern(1'000'000);
  const std::string small = "small";
  send(large, 1);
  send(small, 2);
  std::string got(large.size(), '!');
  receive(got, 2);
  EXPECT_EQ(b.done().len, small.size());
  receive(got, 0, ~0ULL);
  EXPECT_EQ(b.done().tag, 1U);
  EXPECT_TRUE(got == large);
  a.done(), a.done();
}

TEST_P(Pair, ADirectedReceiveTakesOnlyItsSourceAndEntriesNameTheirs) {
  const fi_addr_t to_self = b.insert(b.name(), false);
  char from_a = 0, from_self = 0;
  ASSERT_EQ(fi_trecv(b.ep, &from_a, 1, nullptr, to_a, 1, 0, nullptr), 0);
  ASSERT_EQ(fi_trecv(b.ep, &from_self, 1, nullptr, to_self, 1, 0, nullptr), 0);
  for (const fi_addr_t sender : {to_self, to_a}) {
    ASSERT_EQ(
        sender == to_a ? fi_tinject(a.ep, "a", 1, to_b, 1) : fi_tinject(b.ep, "b", 1, to_self, 1),
        0);
    fi_cq_tagged_entry entry{};
    fi_addr_t source = FI_ADDR_NOTAVAIL;
    ASSERT_EQ(fi_cq_sreadfrom(b.cq, &entry, 1, &source, nullptr, -1), 1);
    EXPECT_EQ(source, sender);
  }
  EXPECT_EQ(std::tuple(from_a, from_self), std::tuple('a', 'b'));
  EXPECT_TRUE(a.has_no_entry());
}

TEST_P(Pair, APeekFindsClaimsOrDiscardsAMessage) {
  const std::string large = pattern(100'000);
  std::string got(large.size(), '!');
  const iovec into{got.data(), got.size()};
  const fi_msg_tagged probe{&into, nullptr, 1, FI_ADDR_UNSPEC, 0, ~0ULL, &got};
  const auto with = [&](std::uint64_t flags) {
    EXPECT_EQ(fi_trecvmsg(b.ep, &probe, flags), 0);
    return b.next();
  };
  EXPECT_EQ(with(FI_PEEK).err, FI_ENOMSG);
  for (const int tag : {1, 2, 3}) send(large, tag);
  settle();
  EXPECT_EQ(with(FI_PEEK).len, large.size());
  EXPECT_EQ(with(FI_PEEK | FI_DISCARD).tag, 1U);
  EXPECT_EQ(with(FI_PEEK | FI_CLAIM).tag, 2U);
  EXPECT_EQ(with(FI_PEEK).tag, 3U);
  EXPECT_EQ(with(FI_CLAIM).tag, 2U);
  EXPECT_TRUE(got == large);
  EXPECT_EQ(fi_trecvmsg(b.ep, &probe, FI_CLAIM), -FI_EINVAL);
  EXPECT_EQ(with(FI_PEEK | FI_CLAIM).tag, 3U);
  EXPECT_EQ(with(FI_CLAIM | FI_DISCARD).err, 0);
  for (int sends = 0; sends < 3; ++sends) a.done();
}

TEST_P(Pair, ACancelledReceiveTakesNothing) {
  std::string first = "1", second = "2";
  receive(first, 1);
  receive(second, 1);
  ASSERT_EQ(fi_cancel(&b.ep->fid, &first), 0);
  const fi_cq_err_entry entry = b.next();
  EXPECT_EQ(std::tuple(entry.err, entry.op_context),
            std::tuple(FI_ECANCELED, static_cast<void*>(&first)));
  ASSERT_EQ(fi_tinject(a.ep, "x", 1, to_b, 1), 0);
  b.done();
  EXPECT_EQ(first + second, "1x");
}

TEST_P(Pair, AMultiReceiveBufferIsReleasedWithItsLastMessage) {
  const std::size_t least = 10;
  ASSERT_EQ(fi_setopt(&b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, sizeof least), 0);
  const std::string large = pattern(100'000);
  ASSERT_EQ(fi_send(a.ep, large.data(), large.size(), nullptr, to_b, nullptr), 0);
  ASSERT_EQ(fi_inject(a.ep, "second", 6, to_b), 0);
  settle();
  std::string got(large.size() + 15, '!');
  const iovec into{got.data(), got.size()};
  const fi_msg buffer{&into, nullptr, 1, FI_ADDR_UNSPEC};
  ASSERT_EQ(fi_recvmsg(b.ep, &buffer, FI_MULTI_RECV), 0);
  const fi_cq_err_entry first = b.done(), last = b.done();
  EXPECT_EQ(std::tuple(first.buf, first.flags),
            std::tuple(static_cast<void*>(&got[large.size()]), FI_RECV | FI_MSG));
  EXPECT_EQ(std::tuple(last.buf, last.flags),
            std::tuple(into.iov_base, FI_RECV | FI_MSG | FI_MULTI_RECV));
  EXPECT_TRUE(got == large + "second!!!!!!!!!");
  a.done();
}

TEST_P(Pair, EachCompletionLevelWaitsForItsOwnEvent) {
  const fi_msg_tagged empty{.addr = to_b, .tag = 1};
  ASSERT_EQ(fi_tsendmsg(a.ep, &empty, FI_DELIVERY_COMPLETE), 0);
  a.done();
  std::string got;
  receive(got, 1);
  EXPECT_FALSE(b.has_no_entry());
  b.done();

  ASSERT_EQ(fi_tsendmsg(a.ep, &empty, FI_MATCH_COMPLETE), 0);
  settle();
  EXPECT_TRUE(a.has_no_entry());
  receive(got, 1);
  a.done(), b.done();
}

TEST_P(Pair, UnexpectedMessagesPushBackAtTheirBoundAndNoneIsLost) {
  std::string text(4096, '\0');
  std::uint64_t sent = 0;
  const auto inject = [&] {
    std::memcpy(text.data(), &sent, sizeof sent);
    return fi_tinject(a.ep, text.data(), text.size(), to_b, sent) == 0;
  };
  // The sender also waits while the channel is full, so it has stopped only once b has it all.
  constexpr std::uint64_t kBound = (std::uint64_t{64} << 20) / 4096;
  for (int refusals = 0; refusals < 1000 && sent < 2 * kBound;) {
    if (inject()) {
      ++sent, refusals = 0;
    } else if (sent > kBound) {
      ++refusals;
    }
  }
  EXPECT_LT(sent, kBound * 5 / 4);
  for (std::uint64_t tag = 0; tag < sent; ++tag) {
    receive(text, 0, ~0ULL);
    ASSERT_EQ(b.done().tag, tag);
    ASSERT_EQ(std::memcmp(text.data(), &tag, sizeof tag), 0);
  }
}

TEST_P(Pair, ABufferThatIsMappedAgainAtItsAddressMovesItsNewBytes) {
  constexpr std::size_t kSize = 1 << 20;
  std::array<char*, 2> buffers{};
  for (unsigned round = 0; round < 4; ++round) {
    for (char*& buffer : buffers) {
      if (round == 3) {
        ASSERT_EQ(madvise(buffer, kSize, MADV_DONTNEED), 0);
      } else {
        buffer = static_cast<char*>(mmap(buffer, kSize, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | (round != 0 ? MAP_FIXED : 0),
                                         -1, 0));
      }
    }
    const std::string sent = pattern(kSize, round);
    sent.copy(buffers[0], kSize);
    ASSERT_EQ(fi_recv(b.ep, buffers[1], kSize, nullptr, FI_ADDR_UNSPEC, nullptr), 0);
    ASSERT_EQ(fi_send(a.ep, buffers[0], kSize, nullptr, to_b, nullptr), 0);
    a.done(), b.done();
    ASSERT_TRUE(std::string_view(buffers[1], kSize) == sent) << round;
  }
  for (char* buffer : buffers) munmap(buffer, kSize);
}

TEST_P(Pair, ThreadsOfBothEndsMayDialAndSendAtOnce) {
  constexpr std::uint64_t kCount = 500;
  const auto pour = [](const Node& node, fi_addr_t to) {
    for (std::uint64_t tag = 0; tag < kCount;)
      tag += fi_tinject(node.ep, "x", 1, to, tag) == 0 ? 1 : 0;
  };
  const auto drain = [](const Node& node) {
    for (std::uint64_t tag = 0; tag < kCount; ++tag) {
      char byte = 0;
      ASSERT_EQ(fi_trecv(node.ep, &byte, 1, nullptr, FI_ADDR_UNSPEC, 0, ~0ULL, nullptr), 0);
      ASSERT_EQ(node.done().tag, tag);
    }
  };
  const std::jthread threads[] = {std::jthread([&] { pour(a, to_b); }),
                                  std::jthread([&] { pour(b, to_a); }),
                                  std::jthread([&] { drain(a); }), std::jthread([&] { drain(b); })};
}

}  // namespace
}  // namespace dts::test
