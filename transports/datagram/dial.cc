#include "transports/datagram/dial.h"

#include <sodium.h>

#include <algorithm>
#include <utility>

#include "transports/datagram/station_path.h"

namespace dts::transport::datagram {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRepeatFirst = 10ms;
constexpr Duration kRepeatMax = 200ms;

Error explain(Excuse excuse, const Address& remote) {
  const std::string at = remote.to_string();
  switch (excuse) {
    case Excuse::kNoListener:
      return {Errc::kRefused, "nothing listens for datagrams at " + at};
    case Excuse::kVersion:
      return {Errc::kProtocol, at + " speaks another version of the datagram protocol"};
    case Excuse::kCarrier:
      return {Errc::kUnsupported, "the two ends give it different carriers"};
    case Excuse::kNoMemory:
      return {Errc::kExhausted, at + " is out of memory"};
    default:
      return {Errc::kExhausted, at + " cannot take another datagram path"};
  }
}

class StationDial final : public Dial, private Addressee {
 public:
  StationDial(std::shared_ptr<Station> station, const Address& remote, ByteView ticket,
              DialCallback callback)
      : station_(std::move(station)),
        ticket_(ticket.begin(), ticket.end()),
        callback_(std::move(callback)),
        timer_(station_->yard().reactor, [this] {
          ++attempt_;
          wait_ = std::min(2 * wait_, kRepeatMax);
          say_hello();
        }) {
    randombytes_buf(&id_, sizeof id_);
    attempt_ = id_ >> 1;
    peer = remote;
    station_->enter(id_, *this);
    say_hello();
  }
  ~StationDial() override {
    if (station_) station_->leave(id_, *this);
  }

 private:
  // Each try takes another lane, in case the route of the last is dead.
  void say_hello() {
    const Greeting hello{.over_ud = static_cast<std::uint8_t>(station_->spec().over_ud),
                         .number = station_->carrier().number(),
                         .packet_bytes_max = station_->carrier().arrival_bytes_max(),
                         .cookie = cookie_,
                         .note = ticket_};
    station_->greet(peer, hello.encode(Type::kHello, other_end(id_)), attempt_);
    timer_.arm(Clock::now() + wait_);
  }

  // Anything else has overtaken the welcome, and will be sent again.
  void on_packet(Type type, ByteView rest, TimePoint /*now*/) override {
    if (type < Type::kRetry || type > Type::kNobody) return;
    const auto greeting = Greeting::decode(rest);
    if (!greeting) {
      ++station_->yard().commons.drops.stray;
    } else if (type == Type::kRetry) {
      if (std::exchange(cookie_, greeting->cookie) == 0) say_hello();
    } else if (type == Type::kNobody) {
      finish(explain(greeting->excuse, peer));
    } else {
      on_answer(*greeting, type == Type::kWelcome);
    }
  }

  void on_answer(const Greeting& greeting, bool accepted) {
    Dialled dialled{.answer = {greeting.note.begin(), greeting.note.end()},
                    .local = station_->address()};
    if (accepted) {
      auto destination = station_->carrier().reach(peer.with_port(0), greeting.number);
      if (!destination) return finish(destination.error());
      dialled.path = make_path(station_, id_, peer, std::move(*destination),
                               greeting.packet_bytes_max, nullptr);
    }
    finish(std::move(dialled));
  }

  void on_bounce() override { finish(explain(Excuse::kNoListener, peer)); }
  void on_broken(const Error& why) override { finish(why); }

  void finish(Result<Dialled> outcome) {
    timer_.cancel();
    std::exchange(station_, nullptr)->leave(id_, *this);
    std::exchange(callback_, nullptr)(std::move(outcome));
  }

  std::shared_ptr<Station> station_;
  PathId id_ = 0;
  std::vector<std::byte> ticket_;
  DialCallback callback_;
  std::uint64_t cookie_ = 0;
  std::size_t attempt_ = 0;
  Duration wait_ = kRepeatFirst;
  Timer timer_;
};

}  // namespace

std::unique_ptr<Dial> start_dial(std::shared_ptr<Station> station, const Address& remote,
                                 ByteView ticket, DialCallback callback) {
  return std::make_unique<StationDial>(std::move(station), remote, ticket, std::move(callback));
}

}  // namespace dts::transport::datagram
