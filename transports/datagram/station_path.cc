#include "transports/datagram/station_path.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace dts::transport::datagram {
namespace {

// RoCE's smallest MTU. A peer that claims less gets this.
constexpr std::size_t kPacketBytesMin = 256;

class StationPath final : public Channel, private Addressee {
 public:
  StationPath(std::shared_ptr<Station> station, PathId id, const Address& remote,
              std::unique_ptr<Destination> destination, std::size_t peer_bytes_max,
              const Greeting::Bytes* welcome)
      : Channel(station->yard().commons, {id, station->carrier().lanes(),
                                          std::min(destination->packet_bytes_max(),
                                                   std::max(peer_bytes_max, kPacketBytesMin))}),
        station_(std::move(station)),
        destination_(std::move(destination)),
        welcome_(welcome != nullptr ? std::make_unique<Greeting::Bytes>(*welcome) : nullptr),
        timer_(station_->yard().reactor, [this] {
          const std::lock_guard lock(station_->yard().touching);
          on_timer(Clock::now());
        }) {
    peer = remote;
    station_->enter(id, *this);
  }
  ~StationPath() override {
    hang_up();
    station_->leave(id(), *this);
  }

  PathTraits traits() const override {
    PathTraits traits = Channel::traits();
    traits.polled = station_->carrier().is_polled();
    return traits;
  }
  void flush() override {
    const std::lock_guard lock(station_->yard().touching);
    Channel::flush();
  }
  std::string describe() const override {
    const Drops& drops = station_->yard().commons.drops;
    return fmt::format(
        "{}, {}; this worker has dropped {} stray, {} truncated, {} stale, {} duplicate and {} "
        "overflowing packets",
        station_->carrier().describe(), Channel::describe(), drops.stray, drops.truncated,
        drops.stale, drops.duplicate, drops.overflow);
  }

 private:
  TimePoint read_clock() override { return Clock::now(); }
  void transmit(Lane lane, std::span<const Packet> packets) override {
    if (!station_->is_broken()) destination_->send(lane, packets);
  }
  void wake_by(TimePoint time) override {
    if (time < timer_.due()) timer_.arm(time);
  }

  void on_packet(Type type, ByteView rest, TimePoint now) override {
    if (type >= Type::kHello) [[unlikely]] {
      ++station_->yard().commons.drops.duplicate;  // The dial is over.
      return;
    }
    welcome_.reset();
    Channel::on_packet(type, rest, now);
  }
  void after_packets(TimePoint now) override { Channel::after_packets(now); }
  void on_hello_again(const Arrival& hello) override {
    ++station_->yard().commons.drops.duplicate;
    if (welcome_ && hello.packet.size() >= welcome_->size() && hello.from.port() != 0) {
      station_->greet(hello.from, *welcome_);
    }
  }
  void on_bounce() override { on_unreachable(); }
  void on_broken(const Error& why) override { fail({Errc::kPathFailed, why.message}); }

  std::shared_ptr<Station> station_;
  std::unique_ptr<Destination> destination_;
  std::unique_ptr<Greeting::Bytes> welcome_;
  Timer timer_;
};

}  // namespace

std::unique_ptr<Path> make_path(std::shared_ptr<Station> station, PathId id, const Address& peer,
                                std::unique_ptr<Destination> destination,
                                std::size_t peer_bytes_max, const Greeting::Bytes* welcome) {
  return std::make_unique<StationPath>(std::move(station), id, peer, std::move(destination),
                                       peer_bytes_max, welcome);
}

}  // namespace dts::transport::datagram
