// Connections are set up on an RDMA device again and again, with the next allocation failing each
// time. Both ends are in this thread, so both ends' allocations do. DTS_TEST_PATH gives the path.
#include <gmock/gmock.h>
#include <spdlog/logger.h>

#include <cstdlib>
#include <set>

#include "base/bytes.h"
#include "dts/logging.h"
#include "tests/host/allocation_failure.h"
#include "tests/host/rig.h"
#include "tests/lab/verbs_faults/faults.h"

namespace dts::test {
namespace {

using namespace std::chrono_literals;

std::string path_keys() {
  const char* keys = std::getenv("DTS_TEST_PATH");
  return keys != nullptr ? keys : "transport: roce, interface: eth0";
}

class Ends : public Rig {
 public:
  void connect_for_good() {
    connect(near_, address_, far_);
    expect_message_passes(near_, far_);
  }

  // Empty if the established connection still carries messages, and has never left RDMA.
  std::string harm() {
    for (const auto& [from, to] : {std::pair{&near_, &far_}, std::pair{&far_, &near_}}) {
      Bytes& got = keep(Bytes(4));
      if (!succeeds(*from, Operation::send("ping")) || !succeeds(*to, Operation::receive(got))) {
        return "the established connection has ended: " + near_.info().error.message + "; " +
               far_.info().error.message;
      }
      EXPECT_EQ(text_of(got), "ping");
    }
    const ConnectionInfo info = near_.info();
    return info.path == "fast" && info.switch_count == 0 ? "" : "it has switched: " + info.reason;
  }

  // Makes a connection and aborts it. Returns its path and the reason for that, or its error.
  std::string attempt(AllocationFailure& failure) {
    const auto id = failure.run([&] { return near_.worker->connect(address_); });
    if (!id) return "failed: " + id.error().message;
    near_.paused = far_.paused = true;
    std::optional<ConnectionInfo> closed;
    std::size_t open_ends = 0;
    const auto poll = [&](End& end) {
      for (const Event& event : failure.run([&] { return end.worker->poll(50us); })) {
        if (event.connection == end.connection) continue;
        if (event.kind == Kind::kConnected) {
          ++open_ends;
          open_.insert({&end, event.connection});
        } else if (event.kind == Kind::kClosed) {
          open_.erase({&end, event.connection});
          if (&end == &near_) closed = near_.worker->info(*id).value();
        }
      }
    };
    also_poll_ = [&] { poll(near_), poll(far_); };
    until([&] { return open_ends == 2 || closed; });
    const ConnectionInfo info = closed ? *closed : near_.worker->info(*id).value();
    failure.run([&] { near_.worker->abort(*id); });
    until([&] { return closed && open_.empty(); });
    also_poll_ = nullptr;
    near_.paused = far_.paused = false;
    EXPECT_NE(info.error.code, Errc::kTimedOut);
    EXPECT_NE(info.error.code, Errc::kProtocol);
    if (info.error.code != Errc::kOk) return "failed: " + info.error.message;
    return info.path + ": " + info.reason;
  }

 private:
  void TestBody() override {}

  bool succeeds(End& end, const Operation& operation) {
    if (!end.worker->post(end.connection, operation)) return false;
    const bool receives = operation.kind == Operation::Kind::kReceive;
    return next(end, receives ? Kind::kMessage : Kind::kDone).status == Errc::kOk;
  }

  static Config config() {
    return config_of("paths: [{name: fast, " + path_keys() + R"(},
  {name: spare, transport: tcp}]
first_path_wait: 3s
connect_timeout: 30s
detect_floor: 10s)");
  }

  End& near_ = add_end(config());
  End& far_ = add_end(config());
  Address address_ = far_.worker->listen(address_of("127.0.0.1:0")).value().address;
  std::set<std::pair<End*, ConnectionId>> open_;
};

// The parameter is how many calls a shortage lasts. With 0, one allocation fails.
class Allocation : public testing::TestWithParam<std::size_t> {
 protected:
  Allocation() { set_logger(std::make_shared<spdlog::logger>("silent")); }
  ~Allocation() override { set_logger(nullptr); }

  // Runs `attempt` with each allocation failing in turn, until a run makes too few for one to fail.
  void fail_each_allocation(const std::function<std::string(AllocationFailure&)>& attempt) {
    std::set<std::string> outcomes;
    for (std::size_t spared = 0; !HasFailure(); ++spared) {
      SCOPED_TRACE(spared);
      AllocationFailure failure(spared, GetParam());
      const std::string outcome = attempt(failure);
      if (!failure.has_begun()) {
        EXPECT_THAT(outcome, testing::StartsWith("fast: "));
        break;
      }
      outcomes.insert(outcome);
    }
    EXPECT_THAT(outcomes, testing::Contains("failed: out of memory"));
    // A shortage that lasts may take the fallback's handshake too.
    if (GetParam() != 0) return;
    EXPECT_THAT(outcomes, testing::Contains(testing::MatchesRegex("spare: .*out of memory.*")));
  }
};

TEST_P(Allocation, ASetUpFailsOrFallsBackWithTheCauseAndAnEstablishedConnectionGoesOn) {
  {
    // A datagram link needs memory to send or repeat a ping of its own, which now and then falls in
    // the shortage. Harm that comes from the set-up would show in every try.
    const int tries = path_keys().find("datagram") == std::string::npos ? 1 : 3;
    std::optional<Ends> ends(std::in_place);
    ends->connect_for_good();
    fail_each_allocation([&](AllocationFailure& failure) {
      const AllocationFailure fresh = failure;
      for (int tried = 1;; ++tried, failure = fresh) {
        std::string outcome = ends->attempt(failure);
        const std::string harm = ends->harm();
        if (harm.empty() || tried == tries) {
          EXPECT_EQ(harm, "");
          return outcome;
        }
        ends.emplace().connect_for_good();
      }
    });
  }
  EXPECT_EQ(verbs_faults::live().total(), 0);
}

TEST_P(Allocation, TheFirstUseOfADeviceLeavesItUsableAndTheLastLeaksNothing) {
  fail_each_allocation([&](AllocationFailure& failure) {
    std::optional<Ends> ends(std::in_place);
    std::string outcome = ends->attempt(failure);
    ends->connect_for_good();
    EXPECT_EQ(ends->harm(), "");
    failure.run([&] { ends.reset(); });
    EXPECT_EQ(verbs_faults::live().total(), 0) << verbs_faults::report();
    return outcome;
  });
}

INSTANTIATE_TEST_SUITE_P(Rdma, Allocation, testing::Values(0, 12),
                         [](const auto& each) { return each.param == 0 ? "once" : "lasting"; });

}  // namespace
}  // namespace dts::test
