// What the conformance suites cannot see: the wire, strangers, adopted sockets and local ports.
#include "transports/tcp/tcp.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "tests/conformance/rig.h"
#include "transports/tcp/listener.h"
#include "transports/tcp/socket.h"

// The linker sends accept4() here. Really running out of descriptors would break UBSan, which needs
// some for its checks.
static int accepts_to_fail = 0;
extern "C" int real_accept4(int, sockaddr*, socklen_t*, int) asm("__real_accept4");
extern "C" int failing_accept4(int, sockaddr*, socklen_t*, int) asm("__wrap_accept4");

int failing_accept4(int fd, sockaddr* address, socklen_t* size, int flags) {
  if (accepts_to_fail == 0) return real_accept4(fd, address, size, flags);
  --accepts_to_fail;
  errno = EMFILE;
  return -1;
}

namespace dts::transport {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using namespace conformance;
using testing::AllOf;
using testing::HasSubstr;

Address host(std::string_view text) { return Address::parse_host(text).value(); }

bool wait_until(const Fd& socket, short events) {
  pollfd entry{.fd = socket.get(), .events = events};
  return poll(&entry, 1, /*timeout=*/60'000) == 1;
}

// A blocking socket, which the tests drive by hand.
Fd connect_to(const Address& address) {
  Fd raw(socket(address.family(), SOCK_STREAM, 0));
  EXPECT_EQ(connect(raw.get(), address.data(), address.size()), 0);
  return raw;
}

void write_to(const Fd& raw, std::string_view text) {
  EXPECT_EQ(send(raw.get(), text.data(), text.size(), MSG_NOSIGNAL), std::ssize(text));
}

bool is_open(const Fd& raw) {
  pollfd entry{.fd = raw.get(), .events = POLLRDHUP};
  return poll(&entry, 1, 0) == 0;
}

std::pair<Fd, Fd> connected_pair() {
  const Fd listening = tcp::open_listening({}, host("127.0.0.1")).value();
  Fd near = connect_to(dts::local_address(listening));
  EXPECT_TRUE(wait_until(listening, POLLIN));
  return {std::move(near), Fd(accept(listening.get(), nullptr, nullptr))};
}

class Tcp : public testing::Test {
 protected:
  void wait(std::string_view what, const std::function<bool()>& done) {
    run_until(net, what, done);
  }
  void wait_for_close(const Fd& raw) {
    wait("the socket's end", [&] { return !is_open(raw); });
  }
  std::string read_from(const Fd& raw, std::size_t size) {
    std::string text(size, 0);
    std::size_t have = 0;
    wait("bytes", [&] {
      const ssize_t count = recv(raw.get(), &text[have], size - have, MSG_DONTWAIT);
      have += std::max<ssize_t>(count, 0);
      return have == size || count == 0 || (count < 0 && errno != EAGAIN);
    });
    return text.substr(0, have);
  }

  Address listen(const tcp::PendingLimits& limits = {}) {
    Fd socket = tcp::open_listening({}, net.host()).value();
    listener = tcp::make_listener(pool, std::move(socket), accept_handler, limits).value();
    return listener->address();
  }
  // Returns the far end of the link that `dialler` gets.
  Fd raw_peer() {
    auto [near, far] = connected_pair();
    dialler.dial =
        transport_worker.dial_over(std::move(near), bytes_of("t"), dialler.callback()).value();
    EXPECT_EQ(read_from(far, 7), "dts1?\1t");
    write_to(far, "dts1+\1a");
    wait("the dial", [&] { return dialler.done; });
    return std::move(far);
  }
  Result<> dial(const PathSpec& spec, const Address& local, const Address& remote) {
    RecordingDialler once;
    auto started = transport_worker.dial(spec, local, remote, bytes_of("t"), once.callback());
    if (!started) return started.error();
    once.dial = std::move(*started);
    wait("the dial", [&] { return once.done; });
    if (!once.endpoint.link) return once.error;
    EXPECT_EQ(accept_handler.arrivals.back().remote, once.local);
    EXPECT_EQ(accept_handler.arrivals.back().local, remote);
    return {};
  }

  TransportHarness net{make_tcp_transport(), {}, host("127.0.0.1")};
  TcpWorker& transport_worker = static_cast<TcpWorker&>(net.transport_worker(End::kA));
  tcp::BufferPool pool{net.reactor(End::kB)};
  RecordingAcceptHandler accept_handler;
  std::unique_ptr<LinkListener> listener;
  RecordingDialler dialler;
  Endpoint& end = dialler.endpoint;
};

TEST_F(Tcp, ARequestMayComeByteByByteWithFramesRightBehind) {
  const Fd raw = connect_to(listen());
  for (const char byte : "dts1?\3ab"s) {
    write_to(raw, {&byte, 1});
    net.poll(End::kB);
  }
  write_to(raw, "c\1\2\0\0hpp"s);
  EXPECT_EQ(read_from(raw, 9), "dts1+\3cba");
  wait("the frame", [&] { return !accept_handler.arrivals.at(0).endpoint->frames.empty(); });
  EXPECT_EQ(text_of(accept_handler.arrivals[0].endpoint->frames[0].payload), "pp");
}

TEST_F(Tcp, ARefusalIsAnsweredAndThenClosed) {
  accept_handler.accepts = false;
  const Fd raw = connect_to(listen());
  write_to(raw, "dts1?\2ab");
  EXPECT_EQ(read_from(raw, 100), "dts1-\2ba");
}

TEST_F(Tcp, AStrangerIsDroppedAtItsFirstWrongByte) {
  const Address address = listen({.wait_max = kForever});
  for (const std::string& text : {"G"s, "dts2"s, "dts1+"s, "dts1\0"s, "dts1?\0"s, "dts1?\x31"s}) {
    const Fd raw = connect_to(address);
    write_to(raw, text);
    wait_for_close(raw);
  }
  EXPECT_TRUE(accept_handler.requests.empty());
  EXPECT_TRUE(dial({}, {}, address));
}

TEST_F(Tcp, TheOldestSilentStrangersMakeRoom) {
  const Address address = listen({.count_max = 3, .wait_max = kForever});
  std::vector<Fd> strangers(5);
  for (Fd& raw : strangers) raw = connect_to(address);
  EXPECT_TRUE(dial({}, {}, address));
  for (const int i : {0, 1, 2}) wait_for_close(strangers[i]);
  for (const int i : {3, 4}) EXPECT_TRUE(is_open(strangers[i]));
  listener.reset();
  for (const int i : {3, 4}) wait_for_close(strangers[i]);
}

TEST_F(Tcp, SilentStrangersRunOutOfTime) {
  const Address address = listen({.wait_max = 5ms});
  const Fd first = connect_to(address);
  net.poll(End::kB);
  const Fd second = connect_to(address);
  write_to(second, "dts1?\2a");
  wait_for_close(first);
  wait_for_close(second);
}

TEST_F(Tcp, ARequestThatCameWhileTheProcessWasStoppedStillCounts) {
  const Fd raw = connect_to(listen({.wait_max = 1ms}));
  Reactor& reactor = pool.reactor;
  ASSERT_TRUE(reactor.run_descriptors(reactor.now() + 60s));
  write_to(raw, "dts1?\1a");
  pollfd ready{.fd = reactor.fd(), .events = POLLIN};
  ASSERT_EQ(poll(&ready, 1, /*timeout=*/60'000), 1);
  while (!reactor.run_timers()) reactor.update_now();
  EXPECT_EQ(accept_handler.arrivals.size(), 1U);
}

TEST_F(Tcp, WithNoDescriptorFreeTheListenerRestsAndLaterAccepts) {
  const Fd raw = connect_to(listen());
  write_to(raw, "dts1?\1a");
  accepts_to_fail = 1;
  Reactor& reactor = pool.reactor;
  EXPECT_TRUE(reactor.run_descriptors(reactor.now() + 60s));
  EXPECT_FALSE(reactor.run_descriptors(reactor.now()));
  EXPECT_EQ(read_from(raw, 7), "dts1+\1a");
}

TEST_F(Tcp, WithNoDescriptorFreeASilentStrangerGivesUpItsOwn) {
  const Address address = listen({.wait_max = kForever});
  const Fd stranger = connect_to(address);
  ASSERT_TRUE(pool.reactor.run_descriptors(pool.reactor.now() + 60s));
  accepts_to_fail = 1;
  EXPECT_TRUE(dial({}, {}, address));
  wait_for_close(stranger);
}

TEST_F(Tcp, ADialToAnotherProtocolFails) {
  for (const auto& [reply, code] : {std::pair{"HTTP/1.1 400", Errc::kProtocol},
                                    {"dts1?\1t", Errc::kProtocol},
                                    {"dts1+\2a", Errc::kClosed}}) {
    auto [near, far] = connected_pair();
    RecordingDialler once;
    once.dial = transport_worker.dial_over(std::move(near), bytes_of("t"), once.callback()).value();
    write_to(far, reply);
    shutdown(far.get(), SHUT_WR);
    wait("the dial", [&] { return once.done; });
    EXPECT_EQ(once.error.code, code) << reply;
  }
}

TEST_F(Tcp, AdoptedSocketsBecomeALink) {
  auto [near, far] = connected_pair();
  const int fd = far.get();
  dialler.dial =
      transport_worker.dial_over(std::move(near), bytes_of("ab"), dialler.callback()).value();
  auto accepting =
      transport_worker.accept_over(std::move(far), accept_handler, [](Error) { FAIL(); }).value();
  wait("the link", [&] { return dialler.done; });
  accepting.reset();
  EXPECT_EQ(dialler.answer, "ba");
  EXPECT_NE(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
  EXPECT_NE(fcntl(fd, F_GETFD) & FD_CLOEXEC, 0);
  int no_delay = 0;
  socklen_t size = sizeof no_delay;
  getsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &no_delay, &size);
  EXPECT_NE(no_delay, 0);
  ASSERT_TRUE(end.send(make_frame(1, 1, 1)));
  end.flush();
  wait("the frame", [&] { return !accept_handler.arrivals.at(0).endpoint->frames.empty(); });
}

TEST_F(Tcp, AnAdoptedSocketThatYieldsNoLinkSaysWhy) {
  accept_handler.accepts = false;
  for (const auto& [text, code] :
       {std::pair{"", Errc::kClosed}, {"hello", Errc::kProtocol}, {"dts1?\1t", Errc::kRefused}}) {
    auto [near, far] = connected_pair();
    Errc reported = Errc::kOk;
    std::unique_ptr<Dial> accepting;
    const auto on_failed = [&](const Error& error) {
      accepting.reset();
      reported = error.code;
    };
    accepting = transport_worker.accept_over(std::move(near), accept_handler, on_failed).value();
    write_to(far, text);
    shutdown(far.get(), SHUT_WR);
    wait("on_failed", [&] { return !accepting; });
    EXPECT_EQ(reported, code) << text;
  }
}

TEST_F(Tcp, OnlyAConnectedTcpSocketIsAdopted) {
  const auto refusal = [&](int fd) {
    return transport_worker.accept_over(Fd(fd), accept_handler, {}).error().message;
  };
  EXPECT_THAT(refusal(-1), HasSubstr("not a TCP socket"));
  EXPECT_THAT(refusal(open("/", O_RDONLY)), HasSubstr("not a TCP socket"));
  EXPECT_THAT(refusal(socket(AF_INET, SOCK_DGRAM, 0)), HasSubstr("not a TCP socket"));
  EXPECT_THAT(refusal(socket(AF_UNIX, SOCK_STREAM, 0)), HasSubstr("not a TCP socket"));
  EXPECT_THAT(refusal(socket(AF_INET, SOCK_STREAM, 0)), HasSubstr("not connected"));
  EXPECT_EQ(transport_worker.dial_over(Fd(), bytes_of("t"), {}).code(), Errc::kInvalidArgument);
  EXPECT_EQ(transport_worker.dial_over(connected_pair().first, {}, {}).code(),
            Errc::kInvalidArgument);
}

TEST_F(Tcp, ABadPrefixFailsTheLinkAfterTheGoodFrames) {
  const Fd raw = raw_peer();
  write_to(raw, "\1\0\0\0h\0\0\0\0"s);
  wait("on_failed", [&] { return end.failure.has_value(); });
  EXPECT_EQ(end.failure->code, Errc::kProtocol);
  EXPECT_EQ(end.frames.size(), 1U);
}

TEST_F(Tcp, AWriteErrorIsReportedAfterWhatHadArrived) {
  Fd raw = raw_peer();
  write_to(raw, "\1\0\0\0h"s);
  tcp::reset_connection(std::move(raw));
  for (int i = 0; i < 100'000 && end.send(make_frame(1, 1, 1)); ++i) end.flush();
  wait("on_failed", [&] { return end.failure.has_value(); });
  EXPECT_EQ(end.failure->code, Errc::kClosed);
  EXPECT_EQ(end.frames.size(), 1U);
}

TEST_F(Tcp, AFenceResetsTheConnection) {
  const Fd raw = raw_peer();
  end.fence();
  ASSERT_TRUE(wait_until(raw, POLLIN));
  char byte = 0;
  EXPECT_EQ(recv(raw.get(), &byte, 1, 0), -1);
  EXPECT_EQ(errno, ECONNRESET);
}

TEST_F(Tcp, TheResetsOfABurstWaitButAllHappen) {
  std::vector<Fd> far_ends;
  for (std::size_t i = 0; i < 4 * tcp::ResetQueue::kBatch; ++i) {
    auto [near, far] = connected_pair();
    pool.resets.reset(std::move(near));
    far_ends.push_back(std::move(far));
  }
  EXPECT_TRUE(wait_until(far_ends.front(), POLLRDHUP));
  EXPECT_TRUE(is_open(far_ends.back()));
  for (const Fd& far : far_ends) wait_for_close(far);
}

TEST_F(Tcp, AGentleFenceDeliversItsBytesToAPeerThatKeepsSending) {
  const Fd raw = raw_peer();
  const Frame frame = make_frame(1, 20'000, 0);
  write_to(raw, "\1\0\0\0h"s);
  ASSERT_TRUE(end.send(frame));
  end.flush();
  end.fence(Link::FenceWhen::kAfterFlush);
  wait("on_fenced", [&] {
    send(raw.get(), "\1\0\0\0h", 5, MSG_NOSIGNAL | MSG_DONTWAIT);
    return end.fenced;
  });
  EXPECT_TRUE(read_from(raw, 30'000).ends_with(text_of(frame.payload)));
  EXPECT_TRUE(end.frames.empty());
}

TEST_F(Tcp, OneWakeUpReadsABoundedAmount) {
  const Fd raw = raw_peer();
  const std::string frame = "\1\0\4\0h"s + std::string(1024, 'p');
  std::string burst;
  for (int i = 0; i < 1000; ++i) burst += frame;
  std::size_t written = 0;
  wait("every frame", [&, seen = std::size_t{0}]() mutable {
    EXPECT_LE(end.frames.size() - std::exchange(seen, end.frames.size()), 400U);
    const ssize_t count = send(raw.get(), &burst[written], burst.size() - written, MSG_DONTWAIT);
    written += std::max<ssize_t>(count, 0);
    return seen == 1000;
  });
}

// The reactor's time stands still here, so no lull comes unasked.
class TcpSpin : public Tcp {
 protected:
  TcpSpin() {
    for (int i = 0; i < tcp::BusyPoll::kStreak; ++i) {
      write_to(raw, "\1\0\0\0h"s);
      wait_for_reactor();
    }
    EXPECT_FALSE(transport_worker.poll());
    end.frames.clear();
  }

  void wait_for_reactor() {
    pollfd entry{.fd = reactor.fd(), .events = POLLIN};
    ASSERT_EQ(poll(&entry, 1, /*timeout=*/60'000), 1);
    reactor.run_descriptors(reactor.now());
  }
  bool spin_until_input() {
    const TimePoint deadline = Clock::now() + 60s;
    while (Clock::now() < deadline) {
      EXPECT_FALSE(reactor.run_descriptors(reactor.now()));
      if (transport_worker.poll()) return true;
    }
    return false;
  }

  Reactor& reactor = net.reactor(End::kA);
  Fd raw = raw_peer();
};

TEST_F(TcpSpin, ABusySocketIsReadWithoutTheReactor) {
  write_to(raw, "\1\0\0\0h"s);
  ASSERT_TRUE(spin_until_input());
  EXPECT_EQ(end.frames.size(), 1U);
}

TEST_F(TcpSpin, InputWakesAWorkerThatHasStoppedSpinning) {
  write_to(raw, "\1\0\0\0h"s);
  EXPECT_TRUE(transport_worker.spinning());
  ASSERT_TRUE(transport_worker.prepare_to_sleep());
  EXPECT_FALSE(transport_worker.spinning());
  wait_for_reactor();
  EXPECT_EQ(end.frames.size(), 1U);
}

TEST_F(TcpSpin, ALullGivesTheSocketBackToTheReactor) {
  for (const TimePoint until = reactor.now() + tcp::BusyPoll::kLull; reactor.now() < until;) {
    reactor.update_now();
  }
  EXPECT_FALSE(transport_worker.poll());
  write_to(raw, "\1\0\0\0h"s);
  wait_for_reactor();
  EXPECT_EQ(end.frames.size(), 1U);
}

TEST_F(TcpSpin, ThePeersCloseIsReportedOnce) {
  raw.reset();
  ASSERT_TRUE(spin_until_input());
  ASSERT_TRUE(end.failure.has_value());
  EXPECT_EQ(end.failure->code, Errc::kClosed);
  EXPECT_FALSE(transport_worker.poll());
}

TEST_F(TcpSpin, AFencedLinkIsNoLongerRead) {
  write_to(raw, "\1\0\0\0h"s);
  end.fence();
  EXPECT_FALSE(transport_worker.poll());
  EXPECT_TRUE(end.frames.empty());
}

TEST_F(TcpSpin, ADestroyedLinkIsNoLongerRead) {
  end.destroy();
  EXPECT_FALSE(transport_worker.poll());
}

TEST(TcpOutput, AnIdleOutputHasRoomForAHeartbeatWithoutAllocating) {
  tcp::Block spare;
  tcp::Output output(spare);
  const ByteSpan room = output.room_for(0);
  EXPECT_GE(room.size(), 256U);
  for (const std::size_t size : {1000, 100'000}) output.extend(size);
  output.consume(101'000);
  EXPECT_EQ(output.room_for(0).data(), room.data());
}

TEST(TcpOutput, ALargeBlockGoesBackToThePoolWhenDrained) {
  tcp::Block spare;
  tcp::Output output(spare);
  ByteWriter(output.extend(3)).put_bytes(bytes_of("abc"));
  output.consume(1);
  output.extend(100'000);
  EXPECT_EQ(text_of(output.bytes().first(2)), "bc");
  output.consume(100'002);
  EXPECT_GE(spare.size, 100'002U);
  output.extend(100);
  EXPECT_NE(spare.size, 0U);
  output.extend(10'000);
  EXPECT_EQ(spare.size, 0U);
}

TEST_F(Tcp, TheWildcardListensOnBothFamilies) {
  listener = transport_worker.listen({}, Address::parse(":0").value(), accept_handler).value();
  for (const char* text : {"127.0.0.1", "127.0.0.2", "::1"}) {
    EXPECT_TRUE(dial({}, {}, host(text).with_port(listener->address().port()))) << text;
  }
}

TEST_F(Tcp, APortCanBeListenedOnAgainAtOnce) {
  const Address address = listen();
  EXPECT_TRUE(dial({}, {}, address));
  listener.reset();
  EXPECT_TRUE(transport_worker.listen({}, address, accept_handler));
}

TEST_F(Tcp, ADialLeavesFromWhereItIsTold) {
  listener = transport_worker.listen({.interface = "lo"}, net.host(), accept_handler).value();
  const Address address = listener->address();
  EXPECT_TRUE(dial({.interface = "lo"}, host("127.0.0.3"), address));
  EXPECT_EQ(accept_handler.last_from.host(), "127.0.0.3");
  EXPECT_TRUE(dial({.address = host("127.0.0.4")}, {}, address));
  EXPECT_EQ(accept_handler.last_from.host(), "127.0.0.4");
  EXPECT_EQ(dial({.interface = "missing0"}, {}, address).code(), Errc::kNoDevice);
  EXPECT_EQ(dial({}, host("::1"), address).code(), Errc::kNoAddress);
  EXPECT_EQ(dial({}, {}, Address()).code(), Errc::kInvalidArgument);
  EXPECT_THAT(transport_worker.listen({}, host("fe80::1"), accept_handler).error().message,
              HasSubstr("an interface"));
}

TEST_F(Tcp, LocatePrefersThePinnedAddressThenTheInterfaceThenNear) {
  const auto best = [&](const PathSpec& spec, const char* near) {
    const InterfaceAddress first = net.transport().locate(spec, host(near).with_port(1)).value()[0];
    return first.interface + " " + first.address.to_string();
  };
  EXPECT_EQ(best({"lo", host("127.0.0.2")}, "::1"), "lo 127.0.0.2:0");
  EXPECT_EQ(best({"lo"}, "2001:db8::1"), "lo [::1]:0");
  EXPECT_EQ(best({"lo"}, "192.0.2.1"), "lo 127.0.0.1:0");
  EXPECT_EQ(best({}, "::1"), "lo [::1]:0");
}

TEST_F(Tcp, LocateNamesWhatIsMissingAndWhatExists) {
  const Error no_device = net.transport().locate({"missing0"}, net.host()).error();
  EXPECT_EQ(no_device.code, Errc::kNoDevice);
  EXPECT_THAT(no_device.message, AllOf(HasSubstr("missing0"), HasSubstr("has lo")));
  const Error no_address = net.transport().locate({"lo", host("192.0.2.1")}, net.host()).error();
  EXPECT_EQ(no_address.code, Errc::kNoAddress);
  EXPECT_THAT(no_address.message, AllOf(HasSubstr("192.0.2.1"), HasSubstr("127.0.0.1 on lo")));
}

TEST(EncryptedLink, ShowsProgressBeforeALongRecordIsWhole) {
  struct Watcher : Recorder {
    void on_progress() override { had_progress |= !has_begun; }
    void on_header(ByteView header, std::size_t size) override {
      has_begun = true;
      Recorder::on_header(header, size);
    }
    bool had_progress = false;
    bool has_begun = false;
  } sender, receiver;
  TransportHarness harness(make_tcp_transport(), {}, host("127.0.0.1"));
  harness.encrypts = true;
  const LinkHarness::Pair pair = harness.connect(sender, receiver);
  ASSERT_TRUE(pair.a->send(bytes_of("head"), pattern(pair.a->caps().payload_bytes_max, 1)));
  pair.a->flush();
  run_until(harness, "the frame", [&] { return receiver.has_begun; });
  EXPECT_TRUE(receiver.had_progress);
}

}  // namespace
}  // namespace dts::transport
