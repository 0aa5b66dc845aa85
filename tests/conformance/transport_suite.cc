// What transport.h promises about listening and dialling. End A dials and end B listens.
#include <poll.h>

#include <algorithm>
#include <array>

#include "tests/conformance/rig.h"
#include "tests/conformance/suite.h"

namespace dts::conformance {
namespace {

using transport::kRequestBytesMax;

class Listening {
 public:
  explicit Listening(const TransportCase& from) : harness(from.make()) {
    listener = harness->transport_worker(End::kB)
                   .listen(harness->spec(), harness->host(), accept_handler)
                   .value();
    address = listener->address();
  }

  void dial(RecordingDialler& dialler, std::string_view request, const Address& local) {
    transport::TransportWorker& transport_worker = harness->transport_worker(End::kA);
    dialler.dial = transport_worker
                       .dial(harness->spec(), local, address, bytes_of(request), dialler.callback())
                       .value();
  }
  void dial(RecordingDialler& dialler, std::string_view request) {
    dial(dialler, request, harness->host());
  }
  void wait_for(const RecordingDialler& dialler) {
    run_until(*harness, "the dial's outcome", [&] { return dialler.done; });
  }
  // Waits for both ends of the link, and returns the listener's.
  RecordingAcceptHandler::Arrival& wait_for_link(const RecordingDialler& dialler,
                                                 std::string_view request) {
    wait_for(dialler);
    if (!dialler.endpoint.link) throw std::runtime_error("no link: " + dialler.error.message);
    const auto find = [&] {
      return std::ranges::find(accept_handler.arrivals, request,
                               &RecordingAcceptHandler::Arrival::request);
    };
    run_until(*harness, "on_link", [&] { return find() != accept_handler.arrivals.end(); });
    return *find();
  }
  void expect_carries(Endpoint& from, Endpoint& to, const Frame& frame) {
    ASSERT_TRUE(from.send(frame));
    from.flush();
    run_until(*harness, "a frame", [&] { return !to.frames.empty(); });
    EXPECT_EQ(to.frames, Frames{frame});
  }

  std::unique_ptr<TransportHarness> harness;
  RecordingAcceptHandler accept_handler;
  std::unique_ptr<transport::LinkListener> listener;
  Address address;
};

TEST_P(TransportSuite, LocateOffersTheHostAddress) {
  const auto harness = GetParam().make();
  const auto found = harness->transport().locate(harness->spec(), harness->host()).value();
  EXPECT_TRUE(std::ranges::any_of(found, [&](const InterfaceAddress& entry) {
    return entry.address.same_host(harness->host()) && !entry.interface.empty();
  }));
}

TEST_P(TransportSuite, RequestsAndAnswersOfEveryShapeArriveExactly) {
  Listening net(GetParam());
  const std::string longest(text_of(pattern(kRequestBytesMax, 1)));
  for (const std::string& request : {std::string("x"), std::string("\0ab\0\0", 5), longest}) {
    RecordingDialler dialler;
    net.dial(dialler, request);
    net.wait_for_link(dialler, request);
    EXPECT_EQ(net.accept_handler.requests.back(), request);
    EXPECT_EQ(dialler.answer, std::string(request.rbegin(), request.rend()));
  }
  EXPECT_EQ(net.accept_handler.requests.size(), 3U);
}

TEST_P(TransportSuite, BothEndsLearnTheAddresses) {
  Listening net(GetParam());
  const Address host = net.harness->host();
  EXPECT_TRUE(net.listener->alive());
  EXPECT_TRUE(net.address.same_host(host));
  EXPECT_NE(net.address.port(), 0);
  for (const Address& source : {host, Address()}) {
    RecordingDialler dialler;
    const std::string request = source.empty() ? "routed" : "bound";
    net.dial(dialler, request, source);
    const RecordingAcceptHandler::Arrival& arrival = net.wait_for_link(dialler, request);
    for (const Address& seen :
         {dialler.local, arrival.local, arrival.remote, net.accept_handler.last_from}) {
      EXPECT_TRUE(seen.same_host(host)) << request << ": " << seen.to_string();
    }
  }
}

TEST_P(TransportSuite, AFrameSentStraightAfterTheAnswerArrives) {
  Listening net(GetParam());
  const Frame frame = make_frame(8, 100, 0);
  Endpoint accepted;
  net.accept_handler.adopt = [&](std::unique_ptr<transport::Link> link) {
    accepted.adopt(std::move(link));
    EXPECT_TRUE(accepted.send(frame));
    accepted.flush();
  };
  RecordingDialler dialler;
  net.dial(dialler, "request");
  run_until(*net.harness, "the frame", [&] { return !dialler.endpoint.frames.empty(); });
  EXPECT_EQ(dialler.endpoint.frames, Frames{frame});
}

TEST_P(TransportSuite, DialsAtOnceGetTheirOwnLinksWhichOutliveTheListener) {
  Listening net(GetParam());
  std::array<RecordingDialler, 6> diallers;
  std::vector<Endpoint*> accepted;
  for (std::size_t i = 0; i < diallers.size(); ++i) net.dial(diallers[i], std::to_string(i));
  for (std::size_t i = 0; i < diallers.size(); ++i) {
    accepted.push_back(net.wait_for_link(diallers[i], std::to_string(i)).endpoint.get());
  }
  net.listener.reset();
  for (std::size_t i = 0; i < diallers.size(); ++i) {
    net.expect_carries(diallers[i].endpoint, *accepted[i], make_frame(8, 100, i));
    net.expect_carries(*accepted[i], diallers[i].endpoint, make_frame(9, 200, i));
  }
}

TEST_P(TransportSuite, TheAcceptHandlersRefusalComesWithItsAnswer) {
  Listening net(GetParam());
  net.accept_handler.accepts = false;
  net.accept_handler.answer = text_of(pattern(kRequestBytesMax, 2));
  RecordingDialler dialler;
  net.dial(dialler, "request");
  net.wait_for(dialler);
  settle(*net.harness);
  EXPECT_EQ(dialler.error.code, Errc::kOk) << dialler.error.message;
  EXPECT_EQ(dialler.answer, net.accept_handler.answer);
  EXPECT_EQ(dialler.endpoint.link, nullptr);
  EXPECT_TRUE(net.accept_handler.arrivals.empty());
}

TEST_P(TransportSuite, ADialIsRefusedWhereNothingListens) {
  Listening net(GetParam());
  net.listener.reset();
  RecordingDialler dialler;
  net.dial(dialler, "request");
  net.wait_for(dialler);
  EXPECT_EQ(dialler.error.code, Errc::kRefused) << dialler.error.message;
}

TEST_P(TransportSuite, APortHasOneListener) {
  Listening net(GetParam());
  EXPECT_FALSE(net.harness->transport_worker(End::kA).listen(net.harness->spec(), net.address,
                                                             net.accept_handler));
}

TEST_P(TransportSuite, ACancelledDialIsNeverReportedAndHarmsNoOther) {
  Listening net(GetParam());
  RecordingDialler early;
  net.dial(early, "early");
  early.dial.reset();

  RecordingDialler late;
  net.dial(late, "late");
  // End B is polled last, so end A has yet to see the answer.
  run_until(*net.harness, "the request",
            [&] { return std::ranges::count(net.accept_handler.requests, "late"); });
  late.dial.reset();

  RecordingDialler next;
  net.dial(next, "next");
  net.expect_carries(next.endpoint, *net.wait_for_link(next, "next").endpoint, make_frame(8, 8, 0));
  EXPECT_FALSE(early.done);
  EXPECT_FALSE(late.done);
}

TEST_P(TransportSuite, DestroyingTheListenerFailsADialUnderWay) {
  Listening net(GetParam());
  RecordingDialler dialler;
  net.dial(dialler, "request");
  settle(*net.harness, End::kA);
  net.listener.reset();
  net.wait_for(dialler);
  EXPECT_NE(dialler.error.code, Errc::kOk);
  EXPECT_TRUE(net.accept_handler.requests.empty());
}

TEST_P(TransportSuite, ADestroyedListenerReportsNoLinkForAnAcceptedRequest) {
  Listening net(GetParam());
  RecordingDialler dialler;
  net.dial(dialler, "request");
  run_until(*net.harness, "the request", [&] { return !net.accept_handler.requests.empty(); });
  const std::size_t arrivals = net.accept_handler.arrivals.size();
  net.listener.reset();
  net.wait_for(dialler);
  settle(*net.harness);
  EXPECT_EQ(net.accept_handler.arrivals.size(), arrivals);
}

TEST_P(TransportSuite, AFrameWakesASleepingWorker) {
  Rig rig(GetParam().make());
  auto& harness = static_cast<TransportHarness&>(rig.harness());
  for (const Frame& frame : make_frames(3, 100)) {
    rig.settle();
    rig.run_until("quiet", [&] { return harness.transport_worker(End::kB).prepare_to_sleep(); });
    ASSERT_TRUE(rig.a.send(frame));
    rig.a.flush();
    pollfd sleeper{.fd = harness.reactor(End::kB).fd(), .events = POLLIN};
    ASSERT_EQ(poll(&sleeper, 1, /*timeout=*/60'000), 1);
    rig.run_until("the frame", [&] { return !rig.b.frames.empty(); });
    EXPECT_EQ(std::exchange(rig.b.frames, {}), Frames{frame});
  }
}

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(TransportSuite);

}  // namespace
}  // namespace dts::conformance
