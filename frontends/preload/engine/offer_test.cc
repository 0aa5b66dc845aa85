#include "frontends/preload/engine/offer.h"

#include <gtest/gtest.h>

namespace dts::preload {
namespace {

Tuple tuple_of(std::string_view connecting, std::string_view accepting) {
  return {Address::parse(connecting).value(), Address::parse(accepting).value()};
}

class OfferTest : public testing::Test {
 protected:
  const runtime::Key key_{std::byte{1}};
  const Tuple tuple_ = tuple_of("192.0.2.1:40000", "192.0.2.2:6379");
  const Offer offer_{{7, 8}, 4242};
  const std::vector<std::byte> bytes_ = offer_.encode(key_, tuple_);
};

TEST_F(OfferTest, OpensForItsOwnConnectionHoweverThatIsSpelled) {
  const auto opened =
      Offer::decode(bytes_, key_, tuple_of("[::ffff:192.0.2.1]:40000", "192.0.2.2:6379"));
  ASSERT_TRUE(opened);
  EXPECT_EQ(opened->port, 4242);
  EXPECT_EQ(Offer::nonce_of_claim(opened->claim(key_, tuple_)), offer_.nonce);
}

TEST_F(OfferTest, OpensForNoOtherKeyOrConnection) {
  EXPECT_FALSE(Offer::decode(bytes_, runtime::Key{}, tuple_));
  EXPECT_FALSE(Offer::decode(bytes_, key_, tuple_of("192.0.2.1:40001", "192.0.2.2:6379")));
  EXPECT_FALSE(Offer::decode(bytes_, key_, {tuple_.accepting, tuple_.connecting}));
}

TEST_F(OfferTest, AnyDamageIsNoticed) {
  for (std::size_t i = 0; i < bytes_.size(); ++i) {
    std::vector<std::byte> damaged = bytes_;
    damaged[i] ^= std::byte{1};
    EXPECT_FALSE(Offer::decode(damaged, key_, tuple_)) << i;
    EXPECT_FALSE(Offer::decode(ByteView(bytes_).first(i), key_, tuple_)) << i;
  }
}

TEST_F(OfferTest, AnEchoIsNoClaim) {
  EXPECT_NE(bytes_, offer_.claim(key_, tuple_));
  EXPECT_FALSE(Offer::decode(offer_.claim(key_, tuple_), key_, tuple_));
}

}  // namespace
}  // namespace dts::preload
