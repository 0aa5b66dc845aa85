#include "tests/sim/fabric.h"

#include <algorithm>
#include <utility>

#include "tests/sim/violation.h"

namespace dts::sim {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::size_t kBatchPacketsMax = 64;

bool happens(double chance, Random& random) {
  return chance != 0 && static_cast<double>(random.next() >> 11) < chance * 0x1p53;
}

}  // namespace

std::optional<TimePoint> Hop::carry(std::size_t bytes, TimePoint now, Random& random) {
  if (bytes > packet_bytes_max || happens(loss, random)) return {};
  idle_at = std::max(idle_at, now);
  if (bytes_per_s != 0) {
    if (Seconds(idle_at - now).count() * bytes_per_s > static_cast<double>(queue_bytes)) return {};
    idle_at += std::chrono::round<Duration>(Seconds(static_cast<double>(bytes) / bytes_per_s));
  }
  return idle_at + delay + random.up_to(jitter);
}

class Fabric::End final : public datagram::DatagramLink {
 public:
  End(Fabric& fabric, Side side, const Setup& setup)
      : DatagramLink(fabric.shared(side), setup), fabric_(fabric), side_(side) {
    fabric_.hosts_[side_].ends.push_back(this);
  }
  ~End() override {
    send_close();
    std::erase(fabric_.hosts_[side_].ends, this);
  }

  // The simulator has no transport to attach a region, so it opens here.
  std::optional<transport::RemoteKey> remote_key(const transport::Memory& memory) override {
    if (memory.software_key == 0) {
      memory.software_key = static_cast<std::uint32_t>(fabric_.random_.next()) | 1;
    }
    return DatagramLink::remote_key(memory);
  }

  TimePoint wake_at = kNever;
  bool touched = false;

 private:
  TimePoint read_clock() override { return fabric_.now_; }
  void wake_by(TimePoint time) override { wake_at = std::min(wake_at, time); }
  void transmit(datagram::Lane lane, std::span<const datagram::Packet> packets) override {
    std::size_t bytes = 0;
    for (const datagram::Packet& packet : packets) {
      bytes += packet.size();
      fabric_.carry(side_, lane, packet);
    }
    require(packets.size() <= datagram::kBurstPacketsMax && bytes <= datagram::kBurstBytesMax,
            "a burst that no carrier takes");
  }

  Fabric& fabric_;
  Side side_;
};

Fabric::Fabric(const TimePoint& now, std::uint64_t seed, const Hop& each,
               std::vector<std::size_t> routes)
    : now_(now),
      random_(seed),
      routes_(std::move(routes)),
      hops_(std::ranges::max(routes_) + 1, {each, each}) {
  for (Host& host : hosts_) host.shared.address_salt = random_.next();
}

Fabric::Pair Fabric::connect(std::size_t packet_bytes_max) {
  const datagram::LinkId id = random_.next();
  const auto make = [&](Side side, datagram::LinkId own) {
    return std::make_unique<End>(*this, side, End::Setup{own, routes_.size(), packet_bytes_max});
  };
  return {make(kClient, id), make(kServer, datagram::other_end(id))};
}

void Fabric::carry(Side from, datagram::Lane lane, const datagram::Packet& packet) {
  Hop& way = hop(routes_.at(lane), from);
  const std::optional<TimePoint> at = way.carry(packet.size(), now_, random_);
  if (!at) return;
  Datagram datagram{std::vector<std::byte>(packet.size()), *at};
  ByteWriter writer(datagram.bytes);
  writer.put_bytes(packet.head);
  writer.put_bytes(packet.body);
  if (tap && !tap(from, datagram)) return;
  if (happens(way.duplication, random_)) {
    inject(other(from), {datagram.bytes, datagram.at + random_.up_to(way.straggle)});
  }
  if (happens(way.truncation, random_)) datagram.bytes.resize(random_.below(packet.size()));
  inject(other(from), std::move(datagram));
}

void Fabric::inject(Side to, Datagram datagram) {
  auto& unexpected = hosts_[to].unexpected;
  unexpected.emplace_hint(unexpected.end(), datagram.at, std::move(datagram.bytes));
}

TimePoint Fabric::news_at(Side side, bool hears) const {
  const Host& host = hosts_[side];
  TimePoint next = hears && !host.unexpected.empty() ? host.unexpected.begin()->first : kNever;
  for (const End* end : host.ends) next = std::min(next, end->wake_at);
  return next;
}

void Fabric::poll(Side side, bool hears) {
  Host& host = hosts_[side];
  for (std::size_t count = 0; hears && count < kBatchPacketsMax; ++count) {
    if (host.unexpected.empty() || host.unexpected.begin()->first > now_) break;
    deliver(host, host.unexpected.extract(host.unexpected.begin()).mapped());
  }
  for (End* end : host.ends) {
    if (std::exchange(end->touched, false)) end->after_packets(now_);
    if (now_ < end->wake_at) continue;
    end->wake_at = kNever;
    end->on_timer(now_);
  }
}

void Fabric::deliver(Host& host, ByteView packet) {
  datagram::Envelope envelope;
  if (!envelope.read(packet)) {
    ++host.shared.drops.truncated;
    return;
  }
  const auto end = std::ranges::find(host.ends, envelope.id, &End::id);
  if (end == host.ends.end()) {
    ++host.shared.drops.stale;
    return;
  }
  (*end)->touched = true;
  (*end)->on_packet(envelope.type, packet, now_);
}

void Fabric::fail(Side side) {
  for (End* end : hosts_[side].ends) end->on_unreachable();
}

}  // namespace dts::sim
