// Writes, reads and atomics. The target's thread makes no call unless a test says so.
#include "tests/libfabric/node.h"

namespace dts::test {
namespace {

TEST_P(Pair, WritesAndReadsOfAnySizeNeedNoCallAtTheTarget) {
  std::string window(3'000'010, '!');
  b.open_memory(window.data(), window.size(), 42);
  // After a poll, only the background thread can serve the target.
  EXPECT_TRUE(b.has_no_entry());
  for (const std::size_t size : kSizes) {
    const std::string sent = pattern(size, size);
    ASSERT_EQ(fi_write(a.ep, sent.data(), size, nullptr, to_b, 5, 42, nullptr), 0);
    EXPECT_EQ(a.done().flags, FI_RMA | FI_WRITE);
    EXPECT_TRUE(b.has_no_entry());
    EXPECT_TRUE(window.substr(4, size + 2) == '!' + sent + '!') << size;
    std::string got(size, '?');
    ASSERT_EQ(fi_read(a.ep, got.data(), size, nullptr, to_b, 5, 42, nullptr), 0);
    EXPECT_EQ(a.done().flags, FI_RMA | FI_READ);
    EXPECT_TRUE(got == sent) << size;
    EXPECT_TRUE(b.has_no_entry());
  }
  EXPECT_EQ(fi_cntr_read(a.counter), 2 * std::size(kSizes));
}

TEST_P(Pair, AnInjectedWriteIsCountedAndItsDataReachesTheTarget) {
  std::string window = "....";
  b.open_memory(window.data(), window.size(), 1);
  EXPECT_EQ(fi_cntr_wait(a.counter, 1, 0), -FI_ETIMEDOUT);
  ASSERT_EQ(fi_inject_writedata(a.ep, "ab", 2, 99, to_b, 1, 1), 0);
  const fi_cq_err_entry entry = b.done();
  EXPECT_EQ(std::tuple(entry.flags, entry.data),
            std::tuple(FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, std::uint64_t{99}));
  EXPECT_EQ(window, ".ab.");
  EXPECT_EQ(fi_cntr_wait(a.counter, 1, -1), 0);
  EXPECT_TRUE(a.has_no_entry());
}

TEST_P(Pair, ABadAccessFailsAloneAndTouchesNothing) {
  std::string window(200'000, '!');
  b.open_memory(window.data(), window.size(), 1);
  b.open_memory(window.data(), window.size(), 2, FI_REMOTE_READ);
  ASSERT_EQ(fi_close(&b.open_memory(window.data(), window.size(), 3)->fid), 0);
  b.regions.pop_back();
  for (const std::size_t size : {10, 20'000, 100'000}) {
    std::string local(size, 'x');
    const auto write_to = [&](std::uint64_t address, std::uint64_t key) {
      EXPECT_EQ(fi_write(a.ep, local.data(), size, nullptr, to_b, address, key, &local), 0);
      return a.next().err;
    };
    EXPECT_EQ(write_to(window.size() - size + 1, 1), FI_EACCES);
    EXPECT_EQ(write_to(UINT64_MAX - 5, 1), FI_EACCES);
    EXPECT_EQ(write_to(0, 2), FI_EACCES);
    EXPECT_EQ(write_to(0, 3), FI_ENOKEY);
    ASSERT_EQ(fi_read(a.ep, local.data(), size, nullptr, to_b, window.size(), 1, &local), 0);
    EXPECT_EQ(a.next().err, FI_EACCES);
  }
  EXPECT_EQ(fi_cntr_readerr(a.counter), 15U);
  EXPECT_TRUE(window == std::string(200'000, '!'));
  fid_mr* again = nullptr;
  EXPECT_EQ(fi_mr_reg(b.domain, window.data(), 1, FI_REMOTE_READ, 0, 1, 0, &again, nullptr),
            -FI_ENOKEY);
}

TEST_P(Pair, AtomicsApplyOnceEachAndInOrder) {
  std::array<std::int64_t, 2> words{};
  b.open_memory(words.data(), sizeof words, 7);
  const std::array<std::int64_t, 2> steps{1, -2};
  for (int count = 0; count < 100; ++count) {
    ASSERT_EQ(fi_inject_atomic(a.ep, steps.data(), 2, to_b, 0, 7, FI_INT64, FI_SUM), 0);
  }
  std::array<std::int64_t, 2> seen{};
  ASSERT_EQ(fi_fetch_atomic(a.ep, nullptr, 2, nullptr, seen.data(), nullptr, to_b, 0, 7, FI_INT64,
                            FI_ATOMIC_READ, nullptr),
            0);
  EXPECT_EQ(a.done().flags, FI_ATOMIC | FI_READ);
  EXPECT_EQ(seen, (std::array<std::int64_t, 2>{100, -200}));

  const std::array<std::int64_t, 2> expected{100, 0};
  ASSERT_EQ(fi_compare_atomic(a.ep, steps.data(), 2, nullptr, expected.data(), nullptr, seen.data(),
                              nullptr, to_b, 0, 7, FI_INT64, FI_CSWAP, nullptr),
            0);
  a.done();
  EXPECT_TRUE(b.has_no_entry());
  EXPECT_EQ(words, (std::array<std::int64_t, 2>{1, -200}));

  std::size_t count = 0;
  ASSERT_EQ(fi_atomicvalid(a.ep, FI_INT64, FI_SUM, &count), 0);
  EXPECT_EQ(
      fi_atomic(a.ep, steps.data(), count + 1, nullptr, to_b, 0, 7, FI_INT64, FI_SUM, nullptr),
      -FI_EMSGSIZE);
  EXPECT_EQ(fi_atomic(a.ep, steps.data(), 1, nullptr, to_b, 0, 7, FI_DOUBLE, FI_BOR, nullptr),
            -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_atomicvalid(a.ep, FI_INT64, FI_CSWAP, &count), -FI_EOPNOTSUPP);
}

}  // namespace
}  // namespace dts::test
