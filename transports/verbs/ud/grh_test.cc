#include "transports/verbs/ud/grh.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace dts::transport::verbs::ud {
namespace {

using Grh = std::array<std::byte, kGrhBytes>;

Address host(std::string_view text) { return Address::parse_host(text).value(); }

// `filler` stands for what a NIC leaves in the first half.
Grh ipv4(std::string_view from, std::string_view to, std::byte filler = {}) {
  Grh grh{};
  std::fill_n(grh.begin(), 20, filler);
  grh[20] = std::byte{0x45};
  std::copy_n(gid_of(host(from)).begin() + 12, 4, &grh[32]);
  std::copy_n(gid_of(host(to)).begin() + 12, 4, &grh[36]);
  return grh;
}

Grh ipv6(std::string_view from, std::string_view to) {
  Grh grh{std::byte{0x60}};
  std::ranges::copy(gid_of(host(from)), &grh[8]);
  std::ranges::copy(gid_of(host(to)), &grh[24]);
  return grh;
}

TEST(Grh, AnIpv4GidIsTheMappedAddress) {
  const std::array<std::uint8_t, 16> mapped = {0, 0, 0,   0,   0,   0, 0, 0,
                                               0, 0, 255, 255, 192, 0, 2, 1};
  EXPECT_TRUE(std::ranges::equal(gid_of(host("192.0.2.1")), std::as_bytes(std::span(mapped))));
}

TEST(Grh, GivesAnIpv4SourceWhateverIsInTheFirstHalf) {
  for (const std::byte filler : {std::byte{0}, std::byte{0x60}, std::byte{0xff}}) {
    EXPECT_EQ(source_of(ipv4("192.0.2.2", "192.0.2.1", filler), host("192.0.2.1").with_port(7)),
              host("192.0.2.2"));
  }
}

TEST(Grh, GivesAnIpv6Source) {
  EXPECT_EQ(source_of(ipv6("2001:db8::2", "2001:db8::1"), host("2001:db8::1")),
            host("2001:db8::2"));
}

TEST(Grh, ALinkLocalSourceIsOnTheLocalInterface) {
  EXPECT_EQ(source_of(ipv6("fe80::2%lo", "fe80::1%lo"), host("fe80::1%lo")), host("fe80::2%lo"));
}

TEST(Grh, APacketForAnotherAddressOfThePortHasNoSource) {
  EXPECT_TRUE(source_of(ipv4("192.0.2.2", "192.0.2.3"), host("192.0.2.1")).empty());
  EXPECT_TRUE(source_of(ipv6("2001:db8::2", "2001:db8::3"), host("2001:db8::1")).empty());
  EXPECT_TRUE(source_of(ipv4("192.0.2.2", "192.0.2.1"), host("2001:db8::1")).empty());
  EXPECT_TRUE(source_of(ipv6("2001:db8::2", "2001:db8::c000:201"), host("192.0.2.1")).empty());
}

}  // namespace
}  // namespace dts::transport::verbs::ud
