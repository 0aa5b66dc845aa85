// What transport.h promises about listening and dialling. End A dials and end B listens.
#include <poll.h>

#include <algorithm>
#include <array>

#include "tests/conformance/rig.h"
#include "tests/conformance/suite.h"

namespace dts::conformance {
namespace {

using transport::kTicketBytesMax;

class Listening {
 public:
  explicit Listening(const DriverCase& from) : harness(from.make()) {
    listener = harness->driver(End::kB).listen(harness->spec(), harness->host(), gate).value();
    address = listener->address();
  }

  void dial(RecordingDialler& dialler, std::string_view ticket, const Address& local) {
    transport::Driver& driver = harness->driver(End::kA);
    dialler.dial =
        driver.dial(harness->spec(), local, address, bytes_of(ticket), dialler.callback()).value();
  }
  void dial(RecordingDialler& dialler, std::string_view ticket) {
    dial(dialler, ticket, harness->host());
  }
  void wait_for(const RecordingDialler& dialler) {
    run_until(*harness, "the dial's outcome", [&] { return dialler.done; });
  }
  // Waits for both ends of the path, and returns the listener's.
  RecordingGate::Arrival& wait_for_path(const RecordingDialler& dialler, std::string_view ticket) {
    wait_for(dialler);
    if (!dialler.endpoint.path) throw std::runtime_error("no path: " + dialler.error.message);
    const auto find = [&] {
      return std::ranges::find(gate.arrivals, ticket, &RecordingGate::Arrival::ticket);
    };
    run_until(*harness, "on_path", [&] { return find() != gate.arrivals.end(); });
    return *find();
  }
  void expect_carries(Endpoint& from, Endpoint& to, const Frame& frame) {
    ASSERT_TRUE(from.send(frame));
    from.flush();
    run_until(*harness, "a frame", [&] { return !to.frames.empty(); });
    EXPECT_EQ(to.frames, Frames{frame});
  }

  std::unique_ptr<DriverHarness> harness;
  RecordingGate gate;
  std::unique_ptr<transport::Listener> listener;
  Address address;
};

TEST_P(DriverSuite, LocateOffersTheHostAddress) {
  const auto harness = GetParam().make();
  const auto found = harness->transport().locate(harness->spec(), harness->host()).value();
  EXPECT_TRUE(std::ranges::any_of(found, [&](const InterfaceAddress& entry) {
    return entry.address.same_host(harness->host()) && !entry.interface.empty();
  }));
}

TEST_P(DriverSuite, TicketsAndAnswersOfEveryShapeArriveExactly) {
  Listening net(GetParam());
  const std::string longest(text_of(pattern(kTicketBytesMax, 1)));
  for (const std::string& ticket : {std::string("x"), std::string("\0ab\0\0", 5), longest}) {
    RecordingDialler dialler;
    net.dial(dialler, ticket);
    net.wait_for_path(dialler, ticket);
    EXPECT_EQ(net.gate.tickets.back(), ticket);
    EXPECT_EQ(dialler.answer, std::string(ticket.rbegin(), ticket.rend()));
  }
  EXPECT_EQ(net.gate.tickets.size(), 3U);
}

TEST_P(DriverSuite, BothEndsLearnTheAddresses) {
  Listening net(GetParam());
  const Address host = net.harness->host();
  EXPECT_TRUE(net.listener->alive());
  EXPECT_TRUE(net.address.same_host(host));
  EXPECT_NE(net.address.port(), 0);
  for (const Address& source : {host, Address()}) {
    RecordingDialler dialler;
    const std::string ticket = source.empty() ? "routed" : "bound";
    net.dial(dialler, ticket, source);
    const RecordingGate::Arrival& arrival = net.wait_for_path(dialler, ticket);
    for (const Address& seen : {dialler.local, arrival.local, arrival.remote, net.gate.last_from}) {
      EXPECT_TRUE(seen.same_host(host)) << ticket << ": " << seen.to_string();
    }
  }
}

TEST_P(DriverSuite, AFrameSentStraightAfterTheAnswerArrives) {
  Listening net(GetParam());
  const Frame frame = make_frame(8, 100, 0);
  Endpoint accepted;
  net.gate.adopt = [&](std::unique_ptr<transport::Path> path) {
    accepted.adopt(std::move(path));
    EXPECT_TRUE(accepted.send(frame));
    accepted.flush();
  };
  RecordingDialler dialler;
  net.dial(dialler, "ticket");
  run_until(*net.harness, "the frame", [&] { return !dialler.endpoint.frames.empty(); });
  EXPECT_EQ(dialler.endpoint.frames, Frames{frame});
}

TEST_P(DriverSuite, DialsAtOnceGetTheirOwnPathsWhichOutliveTheListener) {
  Listening net(GetParam());
  std::array<RecordingDialler, 6> diallers;
  std::vector<Endpoint*> accepted;
  for (std::size_t i = 0; i < diallers.size(); ++i) net.dial(diallers[i], std::to_string(i));
  for (std::size_t i = 0; i < diallers.size(); ++i) {
    accepted.push_back(net.wait_for_path(diallers[i], std::to_string(i)).endpoint.get());
  }
  net.listener.reset();
  for (std::size_t i = 0; i < diallers.size(); ++i) {
    net.expect_carries(diallers[i].endpoint, *accepted[i], make_frame(8, 100, i));
    net.expect_carries(*accepted[i], diallers[i].endpoint, make_frame(9, 200, i));
  }
}

TEST_P(DriverSuite, TheGatesRefusalComesWithItsAnswer) {
  Listening net(GetParam());
  net.gate.accepts = false;
  net.gate.answer = text_of(pattern(kTicketBytesMax, 2));
  RecordingDialler dialler;
  net.dial(dialler, "ticket");
  net.wait_for(dialler);
  settle(*net.harness);
  EXPECT_EQ(dialler.error.code, Errc::kOk) << dialler.error.message;
  EXPECT_EQ(dialler.answer, net.gate.answer);
  EXPECT_EQ(dialler.endpoint.path, nullptr);
  EXPECT_TRUE(net.gate.arrivals.empty());
}

TEST_P(DriverSuite, ADialIsRefusedWhereNothingListens) {
  Listening net(GetParam());
  net.listener.reset();
  RecordingDialler dialler;
  net.dial(dialler, "ticket");
  net.wait_for(dialler);
  EXPECT_EQ(dialler.error.code, Errc::kRefused) << dialler.error.message;
}

TEST_P(DriverSuite, APortHasOneListener) {
  Listening net(GetParam());
  EXPECT_FALSE(net.harness->driver(End::kA).listen(net.harness->spec(), net.address, net.gate));
}

TEST_P(DriverSuite, ACancelledDialIsNeverReportedAndHarmsNoOther) {
  Listening net(GetParam());
  RecordingDialler early;
  net.dial(early, "early");
  early.dial.reset();

  RecordingDialler late;
  net.dial(late, "late");
  // End B is polled last, so end A has yet to see the answer.
  run_until(*net.harness, "the ticket",
            [&] { return std::ranges::count(net.gate.tickets, "late"); });
  late.dial.reset();

  RecordingDialler next;
  net.dial(next, "next");
  net.expect_carries(next.endpoint, *net.wait_for_path(next, "next").endpoint, make_frame(8, 8, 0));
  EXPECT_FALSE(early.done);
  EXPECT_FALSE(late.done);
}

TEST_P(DriverSuite, DestroyingTheListenerFailsADialUnderWay) {
  Listening net(GetParam());
  RecordingDialler dialler;
  net.dial(dialler, "ticket");
  settle(*net.harness, End::kA);
  net.listener.reset();
  net.wait_for(dialler);
  EXPECT_NE(dialler.error.code, Errc::kOk);
  EXPECT_TRUE(net.gate.tickets.empty());
}

TEST_P(DriverSuite, ADestroyedListenerReportsNoPathForAnAcceptedTicket) {
  Listening net(GetParam());
  RecordingDialler dialler;
  net.dial(dialler, "ticket");
  run_until(*net.harness, "the ticket", [&] { return !net.gate.tickets.empty(); });
  const std::size_t arrivals = net.gate.arrivals.size();
  net.listener.reset();
  net.wait_for(dialler);
  settle(*net.harness);
  EXPECT_EQ(net.gate.arrivals.size(), arrivals);
}

TEST_P(DriverSuite, AFrameWakesASleepingWorker) {
  Rig rig(GetParam().make());
  auto& harness = static_cast<DriverHarness&>(rig.harness());
  for (const Frame& frame : make_frames(3, 100)) {
    rig.settle();
    rig.run_until("quiet", [&] { return harness.driver(End::kB).prepare_to_sleep(); });
    ASSERT_TRUE(rig.a.send(frame));
    rig.a.flush();
    pollfd sleeper{.fd = harness.reactor(End::kB).fd(), .events = POLLIN};
    ASSERT_EQ(poll(&sleeper, 1, /*timeout=*/60'000), 1);
    rig.run_until("the frame", [&] { return !rig.b.frames.empty(); });
    EXPECT_EQ(std::exchange(rig.b.frames, {}), Frames{frame});
  }
}

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(DriverSuite);

}  // namespace
}  // namespace dts::conformance
