#include <gtest/gtest.h>

#include <random>

#include "frontends/libfabric/protocol/atomics.h"
#include "frontends/libfabric/protocol/name.h"
#include "frontends/libfabric/protocol/unexpected_queue.h"

namespace dts::libfabric {
namespace {

std::optional<Header> decode(ByteView bytes) {
  ByteReader reader(bytes);
  return Header::decode(reader);
}

TEST(Header, KeepsEveryNumberAndLeavesOutZeros) {
  Header::Bytes bytes;
  const Header full{Header::Kind::kWrite, Header::kHasData, 1, 2, 3, 4, 5, UINT64_MAX};
  EXPECT_EQ(decode(full.encode(bytes)), full);
  const Header sparse{.kind = Header::Kind::kMessage, .tag = 0x0102};
  EXPECT_EQ(text_of(sparse.encode(bytes)), std::string_view("\3\0\4\2\1\0\0\0\0\0\0", 11));
  EXPECT_EQ(decode(sparse.encode(bytes)), sparse);
}

TEST(Header, ThatIsCutShortOrUnknownIsRefused) {
  Header::Bytes bytes;
  const ByteView whole = Header{Header::Kind::kDone, 0, 7}.encode(bytes);
  for (std::size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(decode(whole.first(size)));
  for (const char* text : {"\0\0\0", "\15\0\0", "\3\0\100"})
    EXPECT_FALSE(decode(bytes_of({text, 3})));
}

TEST(Name, KeepsTheAddressesThatFit) {
  Name name{7, 8};
  for (const char* text : {"192.0.2.1:9", "[2001:db8::1]:9", "[2001:db8::2]:9", "192.0.2.2:9"}) {
    name.addresses.push_back(Address::parse(text).value());
  }
  const std::optional<Name> back = Name::decode(name.encode());
  ASSERT_TRUE(back);
  EXPECT_EQ(std::pair(back->id, back->host), std::pair(name.id, name.host));
  EXPECT_EQ(back->to_string(), "fi_addr_dts://192.0.2.1:9,[2001:db8::1]:9,192.0.2.2:9");
  EXPECT_FALSE(Name::decode({}));
}

TEST(Matcher, AgreesWithASearchOfEveryReceiveInOrder) {
  std::mt19937_64 random(1);
  Matcher<int> matcher;
  std::vector<std::pair<Pattern, int>> posted;
  for (int step = 0; step < 20'000; ++step) {
    const std::uint64_t tag = random() % 8;
    if (random() % 2 == 0) {
      posted.emplace_back(Pattern{tag, random() % 8, random() % 3}, step);
      matcher.add(posted.back().first, step);
    } else if (random() % 50 == 0) {
      const auto taken =
          matcher.take_if([&](const auto& entry) { return entry.pattern.tag == tag; });
      ASSERT_EQ(taken.size(),
                std::erase_if(posted, [&](const auto& one) { return one.first.tag == tag; }));
    } else {
      const EndpointId source = 1 + random() % 2;
      const auto oldest = std::ranges::find_if(
          posted, [&](const auto& one) { return one.first.matches(tag, source); });
      auto* const found = matcher.find(tag, source);
      ASSERT_EQ(found != nullptr, oldest != posted.end());
      if (found == nullptr) continue;
      ASSERT_EQ(matcher.take(*found), oldest->second);
      posted.erase(oldest);
    }
    ASSERT_EQ(matcher.size(), posted.size());
  }
}

TEST(UnexpectedQueue, AgreesWithASearchOfEveryMessageInOrder) {
  std::mt19937_64 random(1);
  UnexpectedQueue<int> queue;
  std::vector<std::tuple<std::uint64_t, EndpointId, int>> arrived;
  for (int step = 0; step < 20'000; ++step) {
    if (random() % 5 < 2) {
      const auto& [tag, source, id] = arrived.emplace_back(random() % 8, 1 + random() % 20, step);
      queue.add(tag, source, id);
      continue;
    }
    const Pattern pattern{random() % 8, random() % 8, random() % 21};
    const auto oldest = std::ranges::find_if(
        arrived, [&](const auto& one) { return pattern.matches(get<0>(one), get<1>(one)); });
    auto* const found = queue.find(pattern);
    ASSERT_EQ(found != nullptr, oldest != arrived.end());
    if (found == nullptr) continue;
    ASSERT_EQ(queue.take(*found), get<2>(*oldest));
    arrived.erase(oldest);
  }
}

// Returns the value afterwards, at an aligned place and at one that is not.
template <typename T>
T after(fi_datatype type, fi_op op, T old, T operand, T compare = {}) {
  std::array<T, 2> results{};
  for (const std::size_t skew : {0, 1}) {
    alignas(T) std::array<std::byte, sizeof(T) + 1> memory{};
    std::memcpy(&memory[skew], &old, sizeof old);
    const std::array inputs = {operand, compare};
    const Atomic atomic{type, op};
    T before{};
    atomic.apply(ByteSpan(memory).subspan(skew, sizeof old),
                 std::as_bytes(std::span(inputs).first(atomic.input_runs())),
                 std::as_writable_bytes(std::span(&before, 1)));
    EXPECT_EQ(before, old);
    std::memcpy(&results[skew], &memory[skew], sizeof old);
  }
  EXPECT_EQ(results[0], results[1]);
  return results[0];
}

TEST(Atomic, GivesTheManualsResults) {
  const std::pair<fi_op, int> kCases[] = {
      {FI_MIN, -3},          {FI_MAX, 6},       {FI_SUM, 3},       {FI_PROD, -18},
      {FI_LOR, 1},           {FI_LAND, 1},      {FI_BOR, -1},      {FI_BAND, 4},
      {FI_LXOR, 0},          {FI_BXOR, -5},     {FI_CSWAP, 6},     {FI_ATOMIC_READ, 6},
      {FI_ATOMIC_WRITE, -3}, {FI_CSWAP_NE, -3}, {FI_CSWAP_LE, -3}, {FI_CSWAP_LT, -3},
      {FI_CSWAP_GE, 6},      {FI_CSWAP_GT, 6},  {FI_MSWAP, 5}};
  for (const auto& [op, result] : kCases) EXPECT_EQ(after(FI_INT32, op, 6, -3, 3), result) << op;
  EXPECT_EQ(after<std::int64_t>(FI_INT64, FI_SUM, INT64_MAX, 1), INT64_MIN);
  EXPECT_EQ(after<std::uint16_t>(FI_UINT16, FI_PROD, 65535, 65535), 1);
  EXPECT_EQ(after(FI_DOUBLE, FI_SUM, 0.5, 0.25), 0.75);
}

TEST(Atomic, IsUnsupportedWhereItHasNoMeaning) {
  for (const Atomic atomic :
       {Atomic{FI_FLOAT, FI_BOR}, {FI_LONG_DOUBLE, FI_SUM}, {FI_INT8, 99}, {99, FI_SUM}}) {
    EXPECT_EQ(atomic.element_bytes(), 0U);
  }
}

}  // namespace
}  // namespace dts::libfabric
