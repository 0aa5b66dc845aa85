#include "frontends/blocking/autocork.h"

#include <gtest/gtest.h>

namespace dts::blocking {
namespace {

using namespace std::chrono_literals;

class Corking : public testing::Test {
 protected:
  // Each send takes 4 µs to leave. Returns how many were corked.
  std::size_t send(std::size_t count, Duration idle, std::size_t size = 8192) {
    std::size_t corked = 0;
    for (std::size_t i = 0; i < count; ++i) {
      if (cork.on_send(++call, idle, size)) {
        ++corked;
      } else if (cork.is_timing()) {
        cork.on_sent(4us);
      }
    }
    return corked;
  }

  Autocork cork;
  std::uint64_t call = 0;
};

TEST_F(Corking, OnlyALongBurstIsCorkedAndOnlyUpToItsLimits) {
  EXPECT_EQ(send(Autocork::kBurstMin, 1us), 0U);
  EXPECT_EQ(send(16, 1us), 14U);
  EXPECT_EQ(send(64, 1us, 1), 62U);
  EXPECT_EQ(cork.delay(), Autocork::kDelayMin);
}

TEST_F(Corking, ACallerThatIsSlowerThanTheSendingIsNeverCorked) { EXPECT_EQ(send(1000, 3us), 0U); }

TEST_F(Corking, APauseOrAnotherCallEndsTheBurst) {
  ASSERT_NE(send(100, 1us), 0U);
  EXPECT_NE(send(1, 3us) + send(1, 1us), 0U);  // An interrupt may take that long.
  EXPECT_EQ(send(1, 20us) + send(Autocork::kBurstMin - 1, 1us), 0U);
  ASSERT_NE(send(100, 1us), 0U);
  ++call;
  EXPECT_EQ(send(Autocork::kBurstMin, 1us), 0U);
}

}  // namespace
}  // namespace dts::blocking
