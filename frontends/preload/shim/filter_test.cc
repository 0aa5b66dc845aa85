#include "frontends/preload/shim/filter.h"

#include <gtest/gtest.h>
#include <linux/seccomp.h>

#include <cstddef>
#include <vector>

namespace dts::preload {
namespace {

using Filter = std::vector<sock_filter>;

constexpr sock_filter kAllow = BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
constexpr sock_filter kKill = BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS);
constexpr sock_filter kLoadNumber = BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr));
constexpr sock_filter kLoadArgument =
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args));

TEST(Filter, OnlyAllowingLoggingAndAnErrorAreHarmless) {
  const auto with = [](std::uint32_t action) {
    return is_harmless(Filter{BPF_STMT(BPF_RET, action)}, {1});
  };
  for (const std::uint32_t action :
       {SECCOMP_RET_ALLOW, SECCOMP_RET_LOG, SECCOMP_RET_ERRNO | EPERM}) {
    EXPECT_TRUE(with(action)) << action;
  }
  // An error of zero makes a call seem to have worked.
  for (const std::uint32_t action :
       {SECCOMP_RET_KILL_THREAD, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_TRAP, SECCOMP_RET_TRACE,
        SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ERRNO}) {
    EXPECT_FALSE(with(action)) << action;
  }
}

TEST(Filter, FollowsEachKindOfJumpOnTheCallsNumber) {
  const auto allows = [](std::uint16_t test, long number) {
    const auto code = static_cast<std::uint16_t>(BPF_JMP | test);
    return is_harmless(Filter{kLoadNumber, {code, 1, 0, 6}, kKill, kAllow}, {number});
  };
  EXPECT_TRUE(allows(BPF_JEQ, 6) && allows(BPF_JGT, 7) && allows(BPF_JGE, 6) &&
              allows(BPF_JSET, 2));
  EXPECT_FALSE(allows(BPF_JEQ, 7) || allows(BPF_JGT, 6) || allows(BPF_JGE, 5) ||
               allows(BPF_JSET, 1));
  EXPECT_TRUE(is_harmless(Filter{BPF_STMT(BPF_JMP | BPF_JA, 1), kKill, kAllow}, {1}));
}

TEST(Filter, AnUnknownArgumentMustBeHarmlessBothWays) {
  const auto filter = [](sock_filter if_equal, sock_filter otherwise) {
    return Filter{kLoadArgument, BPF_STMT(BPF_ALU | BPF_AND, 0xf),
                  BPF_JUMP(BPF_JMP | BPF_JEQ, 1, 0, 1), if_equal, otherwise};
  };
  EXPECT_TRUE(is_harmless(filter(kAllow, kKill), {1, {0x21}}));
  EXPECT_FALSE(is_harmless(filter(kAllow, kKill), {1, {0x22}}));
  EXPECT_FALSE(is_harmless(filter(kAllow, kKill), {1}));
  EXPECT_FALSE(is_harmless(filter(kKill, kAllow), {1}));
  EXPECT_TRUE(is_harmless(filter(kAllow, kAllow), {1}));
}

TEST(Filter, OneThatRunsOffItsEndOrBranchesWithoutBoundIsNotHarmless) {
  EXPECT_FALSE(is_harmless(Filter{}, {1}));
  EXPECT_FALSE(is_harmless(Filter{kLoadNumber, BPF_STMT(BPF_JMP | BPF_JA, 1000), kAllow}, {1}));
  Filter maze(4000, BPF_JUMP(BPF_JMP | BPF_JEQ, 1, 0, 0));
  maze.front() = kLoadArgument;
  maze.back() = kAllow;
  EXPECT_FALSE(is_harmless(maze, {1}));
}

}  // namespace
}  // namespace dts::preload
