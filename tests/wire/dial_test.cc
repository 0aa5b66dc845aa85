// The recorded dial of a datagram link, played over loopback. The link's id, the cookie and the
// port differ in every dial, so they are written into the recorded packets.
#include <gtest/gtest.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "tests/wire/tape.h"
#include "transports/datagram/datagram.h"

namespace dts::wire {
namespace {

struct Field {
  std::size_t offset, size;
};
constexpr Field kId{1, 8}, kPort{14, 4}, kPacketBytesMax{18, 2}, kCookie{20, 8};

void copy_field(Field field, ByteView from, ByteSpan to) {
  std::ranges::copy(from.subspan(field.offset, field.size), &to[field.offset]);
}

class RecordedDial : public testing::Test, public transport::AcceptHandler {
 protected:
  RecordedDial() {
    sockaddr_storage name{};
    socklen_t size = sizeof name;
    EXPECT_EQ(bind(socket_.get(), own_.data(), own_.size()), 0);
    EXPECT_EQ(getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&name), &size), 0);
    own_ = Address::from_sockaddr(reinterpret_cast<sockaddr*>(&name));
  }

  Bytes recorded(std::string_view name) const {
    Bytes packet = std::ranges::find(tape_, name, &Entry::channel)->bytes;
    ByteWriter(ByteSpan(packet).subspan(kPort.offset)).put(std::uint32_t{own_.port()});
    return packet;
  }
  static Bytes answering(ByteView heard, Bytes packet) {
    copy_field(kId, heard, packet);
    packet[kId.offset] ^= std::byte{1};
    return packet;
  }
  static void expect_alike(ByteView live, Bytes packet, std::initializer_list<Field> free) {
    ASSERT_EQ(live.size(), packet.size());
    for (const Field field : free) copy_field(field, live, packet);
    EXPECT_EQ(to_hex(live), to_hex(packet));
  }

  void say(ByteView packet, const Address& to) const {
    EXPECT_GT(sendto(socket_.get(), packet.data(), packet.size(), 0, to.data(), to.size()), 0);
  }
  template <typename Condition>
  void until(Condition condition) {
    const TimePoint limit = Clock::now() + std::chrono::seconds(60);
    while (!condition()) {
      if (Clock::now() > limit) throw std::runtime_error("a wait timed out");
      reactor_->run_descriptors(Clock::now() + std::chrono::milliseconds(1));
      reactor_->run_timers();
      transport_worker_->poll();
    }
  }
  Bytes hear() {
    Bytes packet(2048);
    ssize_t size = 0;
    until([&] { return (size = recv(socket_.get(), packet.data(), packet.size(), 0)) > 0; });
    packet.resize(size);
    return packet;
  }

  transport::ConnectReply on_request(ByteView request, const Address& /*from*/) override {
    return {text_of(request) == "ticket", fuzz::to_bytes(bytes_of("answer"))};
  }
  void on_link(ByteView /*request*/, std::unique_ptr<transport::Link> link,
               const Address& /*local*/, const Address& /*remote*/) override {
    link_ = std::move(link);
  }

  const Tape tape_ = read_tape("v1/datagram_dial");
  Address own_ = Address::parse("127.0.0.1:0").value();
  Fd socket_{::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  std::unique_ptr<Reactor> reactor_ = Reactor::create().value();
  std::unique_ptr<transport::Transport> transport_ = transport::make_datagram_transport(nullptr);
  std::unique_ptr<transport::TransportWorker> transport_worker_ =
      transport_->make_worker(*reactor_);
  std::unique_ptr<transport::Link> link_;
};

TEST_F(RecordedDial, ReachesALiveListener) {
  const auto listener = transport_worker_->listen({}, own_.with_port(0), *this).value();
  Bytes hello = recorded("hello");
  say(hello, listener->address());
  const Bytes retry = hear();
  expect_alike(retry, answering(hello, recorded("retry")), {kPort, kCookie});

  copy_field(kCookie, retry, hello);
  say(hello, listener->address());
  expect_alike(hear(), answering(hello, recorded("welcome")), {kPort, kPacketBytesMax});
  EXPECT_NE(link_, nullptr);
}

TEST_F(RecordedDial, AnswersALiveDialler) {
  std::string answer;
  const auto dial =
      transport_worker_->dial({}, own_.with_port(0), own_, bytes_of("ticket"), [&](auto dialled) {
        answer = text_of(dialled.value().answer);
        link_ = std::move(dialled->link);
      });
  Bytes hello = hear();
  const Bytes without_cookie = hello;
  std::uint32_t port = 0;
  ByteReader(ByteView(hello).subspan(kPort.offset)).get(port);
  const Address dialler = own_.with_port(static_cast<std::uint16_t>(port));
  say(answering(hello, recorded("retry")), dialler);
  until([&] { return (hello = hear()) != without_cookie; });
  expect_alike(hello, recorded("hello"), {kId, kPort, kPacketBytesMax});

  say(answering(hello, recorded("welcome")), dialler);
  until([&] { return link_ != nullptr; });
  EXPECT_EQ(answer, "answer");
}

}  // namespace
}  // namespace dts::wire
