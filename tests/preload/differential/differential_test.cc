// Makes the same seeded calls on two connections, one through the shim and one past it, with
// switches and forks in between.
//
// DTS_TEST_SEEDS=FIRST:COUNT picks the seeds.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <random>
#include <thread>

#include "tests/preload/differential/socket_pair.h"

namespace dts::differential {
namespace {

// Both kinds of connection hold this much, so no write is cut short.
constexpr long kUnreadMax = 32 << 10;
constexpr int kSteps = 120;

struct Tally {
  int protections = 0;
  int forks = 0;
  int switches = 0;
  int calls = 0;
  int retries = 0;
};

template <typename Condition>
bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    poll(nullptr, 0, 1);
  }
  return true;
}

template <typename... Numbers>
std::string named(std::string call, Numbers... numbers) {
  return ((call += ' ' + std::to_string(numbers)), ...);
}

// One seed's calls, made on a plain pair of sockets and on a shimmed pair, and compared.
class SeededRun {
 public:
  SeededRun(unsigned seed, Tally& tally)
      : random_(seed), family_(pick(4) == 0 ? AF_INET6 : AF_INET), tally_(tally) {}
  ~SeededRun() { finish_switch(); }

  void run();
  const std::string& log() const { return log_; }

 private:
  unsigned pick(std::size_t count) { return random_() % count; }
  std::string some_bytes(std::size_t size);
  void note(const std::string& what) { log_ += what + '\n'; }
  bool is_whole() const {
    return plain_.is_open(0) && plain_.is_open(1) && shut_[0] + shut_[1] == 0;
  }

  bool is_reset(int end) const {
    pollfd one{plain_.fd(end), 0, 0};
    return poll(&one, 1, 0) != 0 && !plain_.is_open(1 - end);
  }

  void step(int end);
  void converge();
  template <typename Call>
  Outcome compare(const std::string& what, Call call);
  void read(int end);
  void write(int end);
  void wait_for_edges();
  void wait_for_one_shots();
  void close(int end);
  void drain(int end);
  void move_in_bulk(int from);
  void await_protection();
  void use_in_child(int end);
  void start_switch();
  void finish_switch();

  std::mt19937 random_;
  int family_;
  Tally& tally_;
  SocketPair plain_{false, family_};
  SocketPair shimmed_{true, family_};
  std::array<long, 2> unread_{};    // By the end that is to read them.
  std::array<unsigned, 2> shut_{};  // 1 for reading, 2 for writing.
  bool is_protected_ = false;
  pid_t switcher_ = 0;
  std::string log_;
};

std::string SeededRun::some_bytes(std::size_t size) {
  std::string bytes(size, '\0');
  std::minstd_rand cheap(random_());
  for (char& byte : bytes) byte = static_cast<char>(cheap() >> 8);
  return bytes;
}

// The shim's bytes take longer than loopback's, so it is given time to show the same.
void SeededRun::converge() {
  const bool whole = is_whole();
  std::string plain;
  std::string shimmed;
  eventually([&] {
    if (whole && (plain_.unread(0) != unread_[0] || plain_.unread(1) != unread_[1])) return false;
    plain = plain_.look();
    shimmed = shimmed_.look();
    return plain == shimmed;
  });
  ASSERT_EQ(plain, shimmed);
  ASSERT_FALSE(plain.empty());
}

// After a close or a shutdown, something may be on its way that converge() cannot see.
template <typename Call>
Outcome SeededRun::compare(const std::string& what, Call call) {
  note(what);
  ++tally_.calls;
  Outcome plain = call(plain_);
  Outcome shimmed = call(shimmed_);
  if (!is_whole() && shimmed.error == EAGAIN && plain.error != EAGAIN) {
    ++tally_.retries;
    eventually([&] { return (shimmed = call(shimmed_)).error != EAGAIN; });
  }
  EXPECT_EQ(plain, shimmed);
  return plain;
}

void SeededRun::read(int end) {
  constexpr int kFlags[] = {
      0, 0, MSG_PEEK, MSG_WAITALL, MSG_DONTWAIT, MSG_TRUNC, MSG_PEEK | MSG_WAITALL};
  constexpr std::size_t kSizes[] = {1, 100, 5000, 70'000};
  const auto call = static_cast<ReadCall>(pick(static_cast<int>(ReadCall::kCount)));
  const int flags = call <= ReadCall::kReadv ? 0 : kFlags[pick(std::size(kFlags))];
  const std::size_t size = pick(kSizes[pick(std::size(kSizes))] + 1);
  const Outcome outcome =
      compare(named("read", end, static_cast<int>(call), size, flags),
              [&](SocketPair& pair) { return pair.read(end, call, size, flags); });
  if ((flags & MSG_PEEK) == 0) unread_[end] -= std::max(outcome.result, 0L);
}

void SeededRun::write(int end) {
  if (shut_[1 - end] == 3 && plain_.is_open(1 - end))
    return;  // Only the kernel answers with a reset.
  constexpr long kSizes[] = {1, 100, 5000, kUnreadMax};
  const auto call = static_cast<WriteCall>(pick(static_cast<int>(WriteCall::kCount)));
  const int flags = pick(2) == 0 ? MSG_NOSIGNAL : 0;
  const long most = std::min(kSizes[pick(std::size(kSizes))], kUnreadMax - unread_[1 - end]);
  // To a closed peer, the kernel's count depends on how soon the reset comes back.
  const std::string bytes = some_bytes(pick((is_whole() ? most : std::min(most, 1000L)) + 1));
  const Outcome outcome =
      compare(named("write", end, static_cast<int>(call), bytes.size(), flags),
              [&](SocketPair& pair) { return pair.write(end, call, bytes, flags); });
  unread_[1 - end] += std::max(outcome.result, 0L);
}

// The shim may give more edges than the kernel, and never fewer.
void SeededRun::wait_for_edges() {
  note("wait for edges");
  auto plain = plain_.wait(Set::kEdge);
  // The kernel gives an extra edge, with no new event, when its FIN is acknowledged.
  for (const int end : {0, 1}) plain[end] *= (shut_[end] & 2) == 0;
  std::array<std::uint32_t, 2> shimmed{};
  const auto covers = [&] {
    const auto more = shimmed_.wait(Set::kEdge);
    for (const int end : {0, 1}) shimmed[end] |= more[end];
    return (plain[0] == 0 || plain[0] == shimmed[0]) && (plain[1] == 0 || plain[1] == shimmed[1]);
  };
  EXPECT_TRUE(eventually(covers)) << testing::PrintToString(plain)
                                  << testing::PrintToString(shimmed);
}

void SeededRun::wait_for_one_shots() {
  note("wait for one-shots");
  const auto plain = plain_.wait(Set::kOneShot);
  std::array<std::uint32_t, 2> shimmed{};
  eventually([&] {
    const auto more = shimmed_.wait(Set::kOneShot);
    for (const int end : {0, 1}) shimmed[end] += more[end];
    return shimmed == plain;
  });
  EXPECT_EQ(plain, shimmed);
}

// A reset that follows a shutdown shows at other moments, but the stream still ends cleanly.
void SeededRun::close(int end) {
  note("close at " + std::to_string(end));
  const bool had_ended = (shut_[end] & 2) != 0;
  for (SocketPair* pair : {&plain_, &shimmed_}) pair->close(end);
  if (!had_ended || !plain_.is_open(1 - end)) return;
  drain(1 - end);
  compare("read the end",
          [&](SocketPair& pair) { return pair.read(1 - end, ReadCall::kRead, 1, 0); });
  for (SocketPair* pair : {&plain_, &shimmed_}) pair->close(1 - end);
}

void SeededRun::drain(int end) {
  if (unread_[end] == 0) return;
  compare("drain",
          [&](SocketPair& pair) { return pair.read(end, ReadCall::kRead, kUnreadMax, 0); });
  unread_[end] = 0;
}

// Blocking calls of several windows each, with whatever else happens meanwhile.
void SeededRun::move_in_bulk(int from) {
  for (const int end : {0, 1}) drain(end);
  const std::string bytes = some_bytes(100'000 + pick(600'000));
  const auto call = static_cast<WriteCall>(pick(static_cast<int>(WriteCall::kSendfile)));
  const bool interrupts = pick(2) == 0;
  compare("bulk from " + std::to_string(from), [&](SocketPair& pair) {
    for (const int end : {0, 1}) pair.set_blocking(end, true);
    Outcome written;
    Outcome read;
    {
      const std::jthread writer([&] { written = pair.write(from, call, bytes, 0); });
      const std::jthread reader(
          [&] { read = pair.read(1 - from, ReadCall::kRecv, bytes.size(), MSG_WAITALL); });
      if (interrupts && &pair == &shimmed_) use_in_child(static_cast<int>(pick(2)));
    }
    for (const int end : {0, 1}) pair.set_blocking(end, false);
    EXPECT_EQ(written.result, std::ssize(bytes));
    return read;
  });
}

// Waits until `dts stat` shows both ends on dts.
void SeededRun::await_protection() {
  if (std::exchange(is_protected_, true)) return;
  note("await protection");
  const std::string check =
      R"("$DTS_TEST_COMMAND" stat --json | jq -e '[.connections[] | select(.descriptor)] | length == 2' >/dev/null)";
  ASSERT_TRUE(eventually([&] { return system(check.c_str()) == 0; }))
      << "dts stat, above, exited with " << system(R"("$DTS_TEST_COMMAND" stat)");
  ++tally_.protections;
}

void SeededRun::use_in_child(int end) {
  note("use in a child at " + std::to_string(end));
  ++tally_.forks;
  const pid_t child = fork();
  if (child == 0) _exit(shimmed_.unread(end) < 0);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

void SeededRun::start_switch() {
  finish_switch();
  const std::string pid = std::to_string(getpid());
  const char* words[] = {getenv("DTS_TEST_COMMAND"), "switch", pid.c_str(),
                         tally_.switches++ % 2 == 0 ? "b" : "a", nullptr};
  note("switch");
  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  for (const int fd : {1, 2})
    posix_spawn_file_actions_addopen(&quiet, fd, "/dev/null", O_WRONLY, 0);
  EXPECT_EQ(posix_spawn(&switcher_, words[0], &quiet, nullptr, const_cast<char**>(words), environ),
            0);
  posix_spawn_file_actions_destroy(&quiet);
}

void SeededRun::finish_switch() {
  if (switcher_ != 0) waitpid(std::exchange(switcher_, 0), nullptr, 0);
}

void SeededRun::step(int end) {
  constexpr std::uint32_t kInterests[] = {0, EPOLLIN, EPOLLOUT, EPOLLPRI,
                                          EPOLLIN | EPOLLOUT | EPOLLRDHUP};
  const unsigned what = pick(200);
  const std::string at = " at " + std::to_string(end);
  if (what < 55) return read(end);
  if (what < 115) return write(end);
  if (what < 140) {
    const auto set = static_cast<Set>(pick(3));
    const std::uint32_t events = kInterests[pick(std::size(kInterests))];
    compare(named("interest", end, static_cast<int>(set), events),
            [&](SocketPair& pair) { return pair.set_interest(set, end, events); });
  } else if (what < 160) {
    wait_for_edges();
  } else if (what < 170) {
    wait_for_one_shots();
  } else if (what < 174) {
    const unsigned bits = pick(8);
    note("options " + std::to_string(bits) + at);
    for (SocketPair* pair : {&plain_, &shimmed_})
      pair->set_options(end, bits & 1, (bits & 2) * 15, bits & 4);
  } else if (what < 177) {
    note("copy" + at);
    for (SocketPair* pair : {&plain_, &shimmed_}) pair->replace_by_copy(end);
  } else if (what < 180) {
    compare("SO_ERROR" + at, [&](SocketPair& pair) { return pair.take_error(end); });
  } else if (what < 185) {
    if (!is_reset(end)) use_in_child(end);
  } else if (what < 187) {
    start_switch();
  } else if (what < 193) {
    if (is_whole()) await_protection();
  } else if (what < 196) {
    if (is_whole()) move_in_bulk(end);
  } else if (what < 198) {
    const int how = static_cast<int>(pick(3));
    if (shut_[end] >= 2) return;  // Its result could depend on a FIN that converge() cannot see.
    if ((shut_[end] | (how + 1)) == 3) drain(end);
    compare("shutdown " + std::to_string(how) + at,
            [&](SocketPair& pair) { return pair.shut_down(end, how); });
    shut_[end] |= how + 1;
  } else {
    close(end);
  }
}

void SeededRun::run() {
  // The others begin while the two ends are still looking for each other.
  if (pick(4) != 0) await_protection();
  for (int steps = 0; steps < kSteps && !testing::Test::HasFailure(); ++steps) {
    if (const int end = static_cast<int>(pick(2)); plain_.is_open(end)) step(end);
    if (!testing::Test::HasFailure()) converge();
  }
}

TEST(Differential, TheShimShowsWhatTheKernelShows) {
  unsigned first = 1;
  unsigned count = 40;
  if (const char* seeds = getenv("DTS_TEST_SEEDS")) {
    ASSERT_EQ(sscanf(seeds, "%u:%u", &first, &count), 2);
  }
  // A child that ends while a thread is being started would cut a blocking call short.
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &child, nullptr);
  Tally tally;
  for (unsigned seed = first; seed < first + count; ++seed) {
    SeededRun seeded(seed, tally);
    seeded.run();
    ASSERT_FALSE(HasFailure()) << "seed " << seed << ", after:\n" << seeded.log();
  }
  EXPECT_GT(tally.protections, 0);
  printf("%d calls (%d repeated after EAGAIN), %d waits for dts, %d forks, %d switches\n",
         tally.calls, tally.retries, tally.protections, tally.forks, tally.switches);
}

}  // namespace
}  // namespace dts::differential
