#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <cstddef>
#include <fstream>
#include <random>
#include <thread>

#include "dts/admin/stats/directory.h"
#include "dts/admin/stats/files.h"
#include "dts/admin/stats/layout.h"
#include "dts/admin/stats/reader.h"
#include "dts/admin/stats/writer.h"

namespace dts::stats {
namespace {

using namespace std::chrono_literals;

ConnectionInfo failed_over() {
  ConnectionInfo info;
  info.state = ConnectionState::kRunning;
  info.condition = Condition::kSlowReceiver;
  info.peer = Address::parse("[2001:db8::1]:7471").value();
  info.path = "spare";
  info.reason = "dead path: fast: silence";
  info.paths = {{"fast", TransportKind::kRoce, PathState::kDown, {Errc::kPathFailed, "silence"}},
                {"spare", TransportKind::kTcp, PathState::kActive, {}, 85us}};
  info.switch_count = 1;
  info.switches = {{TimePoint(5s), "fast", "spare", info.reason}};
  info.operations = 10;
  info.bytes_per_s = 1e9;
  return info;
}

class StatsFileTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(directory_.data()), nullptr);
    setenv("DTS_RUN_DIR", directory_.c_str(), 1);
  }

  void TearDown() override {
    unlink(path_of(getpid()).c_str());
    EXPECT_TRUE(find_processes().value().empty());
    unlink((directory_ + '/' + UserTotals::kFileName).c_str());
    EXPECT_EQ(rmdir(directory_.c_str()), 0) << "files were left in " << directory_;
  }

  static std::unique_ptr<Writer> open_writer() { return Writer::open().value(); }
  static Snapshot read(pid_t pid = getpid()) { return read_stats_files(pid).value().at(0); }
  std::string path_of(pid_t pid) const { return stats_file_path(directory_, pid); }
  std::string socket_of(pid_t pid) const { return directory_ + '/' + socket_name(pid, 0); }
  static bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }
  static void touch(const std::string& path) { ASSERT_TRUE(Fd(creat(path.c_str(), 0600))); }

  template <typename T>
  void overwrite(std::size_t offset, const T& value) const {
    const Fd file(open(path_of(getpid()).c_str(), O_WRONLY));
    ASSERT_EQ(pwrite(file.get(), &value, sizeof value, static_cast<off_t>(offset)),
              static_cast<ssize_t>(sizeof value));
  }

  // Returns once the child has stopped itself or exited. Its status is `body`'s result.
  template <typename Body>
  pid_t run_child(Body body) {
    fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) std::exit(body());
    EXPECT_EQ(waitpid(child, &status_, WUNTRACED), child);
    return child;
  }

  static void kill_child(pid_t child) {
    kill(child, SIGKILL);
    EXPECT_EQ(waitpid(child, nullptr, 0), child);
  }

  std::string directory_ = "/tmp/dts-XXXXXX";
  int status_ = -1;
};

TEST_F(StatsFileTest, AReaderSeesWhatWasPublished) {
  const auto writer = open_writer();
  writer->publish(writer->add(7), failed_over(), {99, "spare", TimePoint(9s), "delay on fast"},
                  TimePoint(6s));
  writer->beat(TimePoint(1ms));

  EXPECT_EQ(find_processes().value().at(0).name, "stats_file_test");
  const Snapshot stats_file = read();
  ASSERT_EQ(stats_file.connections.size(), 1U);
  const Connection& seen = stats_file.connections[0];
  EXPECT_EQ(std::tie(seen.id, seen.bytes, seen.pin, seen.pin_until, seen.fault),
            std::tuple(7U, 99U, "spare", TimePoint(9s), "delay on fast"));
  const ConnectionInfo sent = failed_over();
  const auto fields = [](const ConnectionInfo& i) {
    return std::tie(i.state, i.condition, i.peer, i.path, i.reason, i.switch_count, i.operations,
                    i.bytes_per_s, i.paths.at(0).state, i.paths[0].transport,
                    i.paths[0].problem.message, i.paths.at(1).round_trip, i.switches.at(0).at,
                    i.switches[0].from, i.switches[0].to, i.switches[0].reason);
  };
  EXPECT_TRUE(fields(seen.info) == fields(sent));
  EXPECT_EQ(seen.info.since_last_poll, stats_file.at - TimePoint(1ms));
}

TEST_F(StatsFileTest, LongExplanationsAreCutButNamesAreNot) {
  ConnectionInfo info;
  std::string essay;
  for (int i = 0; i < 1000; ++i) essay += "\u00e9";
  for (std::size_t i = 0; i < kPathsMax; ++i) {
    info.paths.push_back({.name = std::string(32, static_cast<char>('a' + i)),
                          .problem = {Errc::kSystem, i == 0 ? "brief" : essay}});
    info.switches.push_back({.to = info.paths.back().name, .reason = essay});
  }
  const auto writer = open_writer();
  writer->publish(writer->add(1), info, {.pin = info.paths[0].name, .fault = essay}, Clock::now());

  const Connection seen = read().connections.at(0);
  EXPECT_EQ(seen.pin, info.paths[0].name);
  EXPECT_EQ(seen.info.paths.at(0).problem.message, "brief");
  EXPECT_EQ(seen.info.switches.at(2).to, info.paths.back().name);
  EXPECT_TRUE(seen.info.switches[2].reason.ends_with("\u00e9..."));
}

TEST_F(StatsFileTest, TotalsOutliveConnectionsAndWorkers) {
  for (int round = 0; round < 2; ++round) {
    const auto writer = open_writer();
    const Writer::Row row = writer->add(1);
    ConnectionInfo info = failed_over();
    writer->publish(row, info, {100}, Clock::now());
    info.switch_count = 4;  // One more than the history still holds.
    info.switches = {{.reason = "failback: fast works again"}, {.reason = "pinned by someone"}};
    info.error.code = Errc::kPeerLost;
    for (int again = 0; again < 2; ++again) writer->publish(row, info, {150}, Clock::now());
    if (round == 0) writer->remove(row);
  }
  const Snapshot stats_file = read();
  EXPECT_EQ(stats_file.totals, (Totals{2, 2, 2, 20, 300, {2, 0, 2, 0, 0, 2, 0, 0, 2}}));
  EXPECT_EQ(stats_file.connections.size() + stats_file.workers + stats_file.unlisted, 0U);
}

TEST_F(StatsFileTest, ItGrowsAndUsesItsRowsAgain) {
  constexpr std::size_t kMany = 10'000;
  for (int round = 0; round < 2; ++round) {
    const auto writer = open_writer();
    for (std::size_t id = 0; id < kMany; ++id) writer->add(id);
    EXPECT_EQ(read().connections.size(), kMany);
  }
  struct stat status {};
  ASSERT_EQ(stat(path_of(getpid()).c_str(), &status), 0);
  EXPECT_LT(status.st_size, 8 << 20);
}

TEST_F(StatsFileTest, WithNoRoomAConnectionStillCounts) {
  const pid_t child = run_child([] {
    const auto writer = open_writer();
    const rlimit none{};
    setrlimit(RLIMIT_FSIZE, &none);
    for (int id = 0; id < 100; ++id) writer->publish(writer->add(id), failed_over(), {1}, {});
    return raise(SIGSTOP);
  });
  ASSERT_TRUE(WIFSTOPPED(status_));
  const Snapshot stats_file = read(child);
  kill_child(child);
  EXPECT_GT(stats_file.unlisted, 0U);
  EXPECT_EQ(stats_file.unlisted + stats_file.connections.size(), 100U);
  EXPECT_EQ(stats_file.totals.bytes, 100U);
}

TEST_F(StatsFileTest, AReaderNeverSeesHalfOfAnUpdate) {
  std::atomic<bool> stop = false;
  const auto work = [&] {
    const auto writer = open_writer();
    const Writer::Row row = writer->add(1);
    ConnectionInfo info;
    for (info.operations = 1; !stop; ++info.operations) {
      info.reason.assign(500, static_cast<char>('a' + info.operations % 26));
      writer->publish(row, info, {}, Clock::now());
      writer->remove(writer->add(2));
    }
  };
  const auto keeper = open_writer();
  std::thread first(work);
  std::thread second(work);
  int checked = 0;
  for (const TimePoint limit = Clock::now() + 50s; checked < 100 && Clock::now() < limit;) {
    for (const Connection& seen : read().connections) {
      if (seen.info.operations == 0) continue;
      EXPECT_EQ(seen.info.reason,
                std::string(500, static_cast<char>('a' + seen.info.operations % 26)));
      ++checked;
    }
  }
  stop = true;
  first.join();
  second.join();
  EXPECT_GE(checked, 100);
}

TEST_F(StatsFileTest, ARowLeftHalfWrittenHidesNoOther) {
  const auto writer = open_writer();
  writer->add(1);
  writer->add(2);
  overwrite(layout::offset_of_row(1), std::uint64_t{3});
  const Snapshot stats_file = read();
  ASSERT_EQ(stats_file.connections.size(), 1U);
  EXPECT_EQ(stats_file.connections[0].id, 2U);
  EXPECT_EQ(stats_file.unlisted, 1U);
}

TEST_F(StatsFileTest, AnUnknownVersionIsNamed) {
  open_writer()->add(1);
  overwrite(offsetof(layout::Header, version), std::uint64_t{99});
  const Snapshot stats_file = read();
  EXPECT_EQ(stats_file.process.name, "stats_file_test");
  EXPECT_NE(stats_file.problem.message.find("version 99"), std::string::npos);
}

TEST_F(StatsFileTest, ATruncatedStatsFileGivesWhatIsLeft) {
  const pid_t child = run_child([] {
    const auto writer = open_writer();
    for (int id = 0; id < 3; ++id) writer->add(id);
    return raise(SIGSTOP);
  });
  EXPECT_EQ(truncate(path_of(child).c_str(), layout::offset_of_row(2) + 100), 0);
  EXPECT_EQ(read(child).connections.size(), 1U);
  EXPECT_EQ(read(child).unlisted, 2U);
  EXPECT_EQ(truncate(path_of(child).c_str(), 0), 0);
  EXPECT_EQ(read(child).problem.code, Errc::kProtocol);
  kill_child(child);
}

TEST_F(StatsFileTest, ADamagedRowIsLeftOutOrWithinBounds) {
  const auto writer = open_writer();
  const Writer::Row row = writer->add(1);
  std::mt19937 random(1);
  std::uint64_t left_out = 0;
  for (int round = 0; round < 300; ++round) {
    writer->publish(row, failed_over(), {}, Clock::now());
    for (int i = 0; i < 20; ++i) {
      overwrite(layout::offset_of_row(1) + offsetof(layout::Row, words) + random() % 256,
                static_cast<std::uint8_t>(random()));
    }
    const Snapshot stats_file = read();
    left_out += stats_file.unlisted;
    for (const Connection& seen : stats_file.connections) {
      EXPECT_LE(seen.info.paths.size(), kPathsMax);
      EXPECT_LE(seen.info.state, ConnectionState::kClosed);
    }
  }
  EXPECT_GT(left_out, 0U);
}

TEST_F(StatsFileTest, AKilledProcessIsClearedAwayThoughItsChildLives) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const Fd reading(ends[0]);
  Fd writing(ends[1]);
  const pid_t child = run_child([&] {
    const auto writer = open_writer();
    touch(socket_of(getpid()));
    writing.reset();
    if (fork() == 0) {
      kill(getppid(), SIGSTOP);
      char none = 0;
      _exit(static_cast<int>(::read(reading.get(), &none, 1)));  // Until the test ends.
    }
    return pause();
  });
  EXPECT_EQ(find_processes().value().size(), 1U);
  EXPECT_TRUE(exists(socket_of(child)));
  kill_child(child);
  EXPECT_TRUE(find_processes().value().empty());
  EXPECT_FALSE(exists(path_of(child)) || exists(socket_of(child)));
}

TEST_F(StatsFileTest, APidThatIsUsedAgainInheritsNothing) {
  for (const bool opens : {false, true}) {
    touch(path_of(getpid()));
    touch(socket_of(getpid()));
    if (opens) open_writer();
    EXPECT_EQ(find_processes().value().size(), opens ? 1U : 0U);
    EXPECT_FALSE(exists(socket_of(getpid())));
  }
}

// False if this host allows no user namespaces.
bool mount_own_shared_memory() {
  const std::string user = "0 " + std::to_string(geteuid()) + " 1";
  const std::string group = "0 " + std::to_string(getegid()) + " 1";
  const auto set = [](const std::string& name, const std::string& value) {
    return bool(std::ofstream("/proc/self/" + name) << value << std::flush);
  };
  return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && set("setgroups", "deny") &&
         set("uid_map", user) && set("gid_map", group) &&
         mount("none", "/dev/shm", "tmpfs", 0, nullptr) == 0;
}

TEST_F(StatsFileTest, AProcessKeepsOneStatsFileWhenTheUsualDirectoryBecomesFree) {
  constexpr int kSkipped = 77;
  run_child([] {
    if (!mount_own_shared_memory()) return kSkipped;
    unsetenv("DTS_RUN_DIR");
    touch("/dev/shm/dts-0");
    const auto first = open_writer();
    unlink("/dev/shm/dts-0");
    const auto second = open_writer();
    return find_processes().value().size() == 1 && read().workers == 2 ? 0 : 1;
  });
  if (status_ == W_EXITCODE(kSkipped, 0)) GTEST_SKIP() << "this host allows no user namespaces";
  EXPECT_EQ(status_, 0);
}

TEST_F(StatsFileTest, ASecondForkUnmapsNothingOfTheProgram) {
  const auto writer = open_writer();
  run_child([&] {
    // Where a program that is not position-independent has its code.
    void* const low = reinterpret_cast<void*>(0x400000);
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    if (mmap(low, 1, PROT_READ, flags, -1, 0) != low && errno != EEXIST) return 2;
    run_child([&] { return msync(low, 1, MS_ASYNC) == 0 ? 0 : 1; });
    return status_ == 0 ? 0 : 1;
  });
  EXPECT_EQ(status_, 0);
}

TEST_F(StatsFileTest, AForkedChildHasItsOwnStatsFileAndTakesOnlyThatWithIt) {
  auto writer = open_writer();
  const Writer::Row row = writer->add(1);
  const pid_t child = run_child([&] {
    writer->publish(row, failed_over(), {5}, Clock::now());
    writer->add(2);
    writer = open_writer();
    writer->add(3);
    touch(socket_of(getpid()));
    return read().connections.at(0).id == 3 && read().totals.opened == 1 ? 0 : 1;
  });
  EXPECT_EQ(status_, 0);
  EXPECT_FALSE(exists(path_of(child)) || exists(socket_of(child)));
  EXPECT_EQ(read().totals, Totals{.opened = 1});
  EXPECT_EQ(read().connections.at(0).id, 1U);
}

}  // namespace
}  // namespace dts::stats
