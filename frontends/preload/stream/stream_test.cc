#include <gtest/gtest.h>

#include <random>

#include "frontends/preload/stream/discovery.h"
#include "frontends/preload/stream/outbound.h"
#include "frontends/preload/stream/spin_policy.h"

namespace dts::preload {
namespace {

std::string pattern(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t at = 0; at < size; ++at) bytes[at] = static_cast<char>(at + at / 251);
  return bytes;
}

TEST(Backlog, GivesTheUrgentByteAPieceOfItsOwn) {
  Backlog backlog;
  backlog.skip(10);
  backlog.append({bytes_of("abc")});
  backlog.append({bytes_of("!"), true});
  backlog.append({bytes_of("de")});
  std::string pieces;
  while (!backlog.empty()) {
    const Piece piece = backlog.piece_at(backlog.begin());
    pieces += std::string(text_of(piece.bytes)) + (piece.urgent ? "^ " : " ");
    backlog.drop_before(backlog.begin() + piece.bytes.size());
  }
  EXPECT_EQ(pieces, "abc !^ de ");
  EXPECT_EQ(backlog.begin(), 16U);
}

// The move finds any numbers of bytes written, sent, received and acknowledged.
TEST(Move, JoinsPlainTcpAndDtsWithNoGapOrRepeat) {
  const std::string bytes = pattern(400'000);
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const auto up_to = [&](std::size_t most) {
      return random() % 4 == 0 ? most : random() % (most + 1);
    };
    const std::size_t written = up_to(bytes.size());
    const std::size_t sent = up_to(written);
    const std::size_t received = up_to(sent);
    const std::size_t acknowledged = up_to(received);
    Outbound outbound;
    outbound.append({bytes_of(bytes).first(written)});
    outbound.note_sent(sent);
    outbound.note_unacknowledged(sent - acknowledged);
    Inbound inbound;
    inbound.backlog.skip(received);
    ASSERT_TRUE(inbound.start(outbound.start()));

    std::string got = bytes.substr(0, received);
    while (outbound.count_sent() < bytes.size()) {
      if (const auto limit = inbound.grant()) outbound.raise_limit(*limit);
      ByteView next = outbound.unsent().bytes;
      if (next.empty()) next = bytes_of(bytes).subspan(outbound.count_sent());
      ASSERT_GT(outbound.credit(false), 0U);
      next = next.first(
          std::min<std::size_t>({next.size(), outbound.credit(false), 1 + up_to(90'000)}));
      const auto fresh = inbound.admit(next);
      ASSERT_TRUE(fresh);
      got += text_of(*fresh);
      inbound.backlog.skip(fresh->size());
      outbound.note_sent(next.size());
    }
    ASSERT_TRUE(got == bytes) << round;
  }
}

TEST(Move, AnUnacknowledgedFinIsNoByte) {
  Outbound outbound;
  outbound.append({bytes_of("hello")});
  outbound.note_sent(5);
  outbound.fin_sent = true;
  outbound.note_unacknowledged(3);
  EXPECT_EQ(outbound.start(), 3U);
  EXPECT_EQ(text_of(outbound.unsent().bytes), "lo");
  EXPECT_FALSE(outbound.fin_sent);
}

TEST(Credit, APausedReaderGrantsNoneAndOnlyAClosedSocketMayExceedIt) {
  const std::string bytes = pattern(kWindowMin);
  Outbound outbound;
  Inbound inbound;
  ASSERT_TRUE(inbound.start(outbound.start()));
  inbound.backlog.append({inbound.admit(bytes_of(bytes)).value()});
  outbound.note_sent(bytes.size());
  EXPECT_FALSE(inbound.grant());
  EXPECT_EQ(outbound.credit(false), 0U);
  EXPECT_EQ(outbound.credit(true), kClosingAllowance);
  inbound.backlog.drop_before(bytes.size());
  EXPECT_EQ(inbound.grant(), 3 * kWindowMin);
}

TEST(Inbound, RefusesAPeerThatBreaksTheProtocol) {
  Inbound inbound;
  EXPECT_FALSE(inbound.admit(bytes_of("early")));
  EXPECT_FALSE(inbound.start(1));
  ASSERT_TRUE(inbound.start(0));
  EXPECT_FALSE(inbound.start(0));
  EXPECT_FALSE(inbound.admit(bytes_of(std::string(kWindowMin + kClosingAllowance + 1, 'x'))));
  inbound.ended = true;
  EXPECT_FALSE(inbound.admit(bytes_of("late")));
}

TEST(Discovery, ADatagramPassesOnlyWholeAndWithItsKey) {
  const runtime::Key key{std::byte{1}};
  const Address server = Address::parse("192.0.2.2:6379").value();
  auto bytes =
      Invite{1, 2, {Address::parse("192.0.2.1:40000").value(), server}, server}.encode(key);
  EXPECT_EQ(Invite::decode(bytes, key).value().tuple.to_string(), "192.0.2.1:40000 192.0.2.2:6379");
  EXPECT_FALSE(Invite::decode(bytes, {}));
  EXPECT_FALSE(Answer::decode(bytes, key));
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_FALSE(Invite::decode(ByteView(bytes).first(at), key));
    bytes[at] ^= std::byte{1};
    EXPECT_FALSE(Invite::decode(bytes, key));
    bytes[at] ^= std::byte{1};
  }
}

TEST(Discovery, AnAnswerCarriesAsManyAlternatesAsFit) {
  const Address host = Address::parse_host("2001:db8::1").value();
  const auto bytes = Answer{.via = host, .alternates = std::vector(100, host)}.encode({});
  EXPECT_EQ(Answer::decode(bytes, {}).value().alternates,
            std::vector(Answer::kAlternatesMax, host));
}

class Spin : public testing::Test {
 protected:
  static constexpr Duration kLength = std::chrono::microseconds(50);

  // Work arrives after `gap`. Returns whether the helper had begun to spin for it.
  bool work_after(Duration gap) {
    const bool spun = policy.is_spinning();
    if (spun && gap >= kLength) policy.on_polled(now + kLength, false);
    policy.on_polled(now += gap, true);
    return spun;
  }
  int count_spins(int waits, Duration gap) {
    int spins = 0;
    while (waits-- > 0) spins += work_after(gap) ? 1 : 0;
    return spins;
  }

  TimePoint now = TimePoint() + std::chrono::seconds(1);
  SpinPolicy policy{kLength};
};

TEST_F(Spin, GoesOnWhileAtLeastEveryOtherWaitIsShort) {
  work_after(kLength);
  for (int trip = 0; trip < 100; ++trip) {
    EXPECT_TRUE(work_after(kLength / 5));
    EXPECT_TRUE(work_after(3 * kLength));
  }
}

TEST_F(Spin, BecomesRareWhileItFindsNothingAndThenRecovers) {
  constexpr int kPeriod = SpinPolicy::kSkipsMax + 1;
  count_spins(10 * kPeriod, 3 * kLength);
  EXPECT_EQ(count_spins(10 * kPeriod, 3 * kLength), 10);
  count_spins(kPeriod, kLength / 5);
  EXPECT_EQ(count_spins(100, kLength / 5), 100);
}

TEST_F(Spin, RestsAfterLosingTheProcessor) {
  work_after(kLength);
  policy.on_polled(now += kLength + SpinPolicy::kLate, true);
  EXPECT_EQ(count_spins(100, kLength / 5), 0);
  work_after(SpinPolicy::kRestRatio * SpinPolicy::kLate);
  EXPECT_TRUE(policy.is_spinning());
}

TEST_F(Spin, OfNoLengthNeverBegins) {
  SpinPolicy off({});
  off.on_polled(now, true);
  EXPECT_FALSE(off.is_spinning());
}

}  // namespace
}  // namespace dts::preload
