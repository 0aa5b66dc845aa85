#include "transports/datagram/station.h"

#include <sodium.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/out_of_memory.h"
#include "transports/datagram/station_path.h"

namespace dts::transport::datagram {
namespace {

// A cookie is good for one to two of these.
constexpr Duration kCookiePeriod = std::chrono::seconds(10);

}  // namespace

Station::Station(Yard& yard, PathSpec spec) : yard_(yard), spec_(std::move(spec)) {
  static_assert(sizeof cookie_key_ == crypto_shorthash_KEYBYTES);
  crypto_shorthash_keygen(cookie_key_.data());
}

Result<> Station::open(const Address& local) {
  auto udp =
      UdpCarrier::open(yard_.reactor, yard_.scratch, *this,
                       {spec_, local, spec_.over_ud ? 1 : kLanesMax,
                        [this](ByteView packet, const Address& to) { on_bounce(packet, to); }});
  if (!udp) return udp.error();
  udp_ = std::move(*udp);
  if (!spec_.over_ud) return {};
  auto ud = yard_.ud->open(yard_.reactor, spec_, local.with_port(0), *this);
  if (!ud) return ud.error();
  ud_ = std::move(*ud);
  return {};
}

void Station::leave(PathId id, const Addressee& addressee) {
  if (find(id) == &addressee) addressees_.erase(id);
}

Addressee* Station::find(PathId id) const {
  const auto found = addressees_.find(id);
  return found != addressees_.end() ? found->second : nullptr;
}

void Station::greet(const Address& to, const Greeting::Bytes& packet, std::size_t attempt) {
  const Packet whole{packet};
  udp_->send(attempt % udp_->lanes(), to, {&whole, 1});
}

void Station::on_arrivals(std::span<const Arrival> arrivals) try {
  const std::lock_guard lock(yard_.touching);
  const TimePoint now = Clock::now();
  Drops& drops = yard_.commons.drops;
  last_closed_ = 0;
  // Packets come in runs for one path. Only a greeting can make or end an addressee.
  Addressee* addressee = nullptr;
  for (const Arrival& arrival : arrivals) {
    ByteView rest = arrival.packet;
    Envelope envelope;
    if (!envelope.read(rest)) [[unlikely]] {
      const bool is_ours = rest.size() >= Envelope::kBytes && find(envelope.id) != nullptr;
      ++(is_ours && rest.size() < envelope.length ? drops.truncated : drops.stray);
      continue;
    }
    if (addressee == nullptr || envelope.id != touched_.back()) {
      addressee = find(envelope.id);
      if (addressee == nullptr) [[unlikely]] {
        on_unknown(envelope, rest, arrival.from);
        continue;
      }
      touched_.push_back(envelope.id);
    }
    if (!arrival.from.same_host(addressee->peer)) [[unlikely]] {
      ++drops.stray;
    } else if (envelope.type == Type::kHello) [[unlikely]] {
      addressee->on_hello_again(arrival);
    } else {
      addressee->on_packet(envelope.type, rest, now);
      if (envelope.type > Type::kHello) addressee = nullptr;
    }
  }

  std::ranges::sort(touched_);
  touched_.erase(std::unique(touched_.begin(), touched_.end()), touched_.end());
  for (const PathId id : touched_) {
    if (Addressee* touched = find(id)) touched->after_packets(now);
  }
  touched_.clear();
} catch (const std::bad_alloc&) {
  ++yard_.commons.drops.overflow;  // Their senders repeat the rest.
}

void Station::on_unknown(const Envelope& envelope, ByteView rest, const Address& from) {
  if (envelope.type == Type::kHello && from.port() != 0) return on_hello(envelope.id, rest, from);
  const bool wants_answer = is_reliable(envelope.type) || envelope.type == Type::kProbe;
  const bool is_ours = wants_answer ||
                       (envelope.type >= Type::kAck && envelope.type <= Type::kClose) ||
                       (envelope.type >= Type::kHello && envelope.type <= Type::kNobody);
  ++(is_ours ? yard_.commons.drops.stale : yard_.commons.drops.stray);
  if (!wants_answer || from.port() == 0 ||
      std::exchange(last_closed_, envelope.id) == envelope.id) {
    return;
  }
  // Its own kClose was lost. No packet is shorter than this one.
  std::array<std::byte, Envelope::kBytes> close;
  ByteWriter writer(close);
  Envelope{Type::kClose, other_end(envelope.id), Envelope::kBytes}.write(writer);
  const Packet packet{close};
  udp_->send(0, from, {&packet, 1});
}

// Nothing is kept, and the gate is not asked, until the dialler has shown that the address is its
// own.
void Station::on_hello(PathId id, ByteView rest, const Address& from) {
  const auto hello = Greeting::decode(rest);
  if (!hello || hello->note.empty()) {
    ++yard_.commons.drops.stray;
    return;
  }
  const auto turn_away = [&](Excuse excuse) {
    greet(from, Greeting{.excuse = excuse}.encode(Type::kNobody, other_end(id)));
  };
  if (gate == nullptr || broken_) return turn_away(Excuse::kNoListener);
  if (hello->version != Greeting::kVersion) return turn_away(Excuse::kVersion);
  if ((hello->over_ud != 0) != spec_.over_ud) return turn_away(Excuse::kCarrier);
  const std::uint64_t fresh = cookie(id, from, 0);
  if (hello->cookie != fresh && hello->cookie != cookie(id, from, 1)) {
    return greet(from, Greeting{.cookie = fresh}.encode(Type::kRetry, other_end(id)));
  }

  const Answer answer = gate->on_ticket(hello->note, from);
  const Greeting reply{.number = carrier().number(),
                       .packet_bytes_max = carrier().arrival_bytes_max(),
                       .note = answer.bytes};
  if (!answer.accepted) return greet(from, reply.encode(Type::kDeclined, other_end(id)));
  const Greeting::Bytes welcome = reply.encode(Type::kWelcome, other_end(id));
  std::unique_ptr<Path> path;
  // The ticket is spent, so a repeated hello would be declined for the wrong reason.
  const bool had_memory = if_memory_allows([&] {
    if (auto destination = carrier().reach(from.with_port(0), hello->number)) {
      path = make_path(shared_from_this(), id, from, std::move(*destination),
                       hello->packet_bytes_max, &welcome);
    }
  });
  if (!path) return turn_away(had_memory ? Excuse::kNoRoom : Excuse::kNoMemory);
  greet(from, welcome);
  gate->on_path(hello->note, std::move(path), address(), from);
}

std::uint64_t Station::cookie(PathId id, const Address& from, std::int64_t periods_ago) const {
  const Address host = from.with_port(0);
  std::array<std::byte, 2 * sizeof id + sizeof(sockaddr_in6)> text{};
  ByteWriter writer(text);
  const std::int64_t period = yard_.reactor.now().time_since_epoch() / kCookiePeriod - periods_ago;
  writer.put(id, static_cast<std::uint64_t>(period));
  writer.put_bytes({reinterpret_cast<const std::byte*>(host.data()), host.size()});
  std::uint64_t hash = 0;
  static_assert(sizeof hash == crypto_shorthash_BYTES);
  crypto_shorthash(reinterpret_cast<unsigned char*>(&hash),
                   reinterpret_cast<const unsigned char*>(text.data()), text.size(),
                   cookie_key_.data());
  return hash;
}

void Station::on_bounce(ByteView packet, const Address& to) {
  Envelope envelope;
  ByteReader(packet).get(envelope.type, envelope.id);
  Addressee* sender = find(other_end(envelope.id));
  // An answer to a dial goes to whichever port that came from, and says nothing of the path.
  if (sender != nullptr && envelope.type <= Type::kHello && sender->peer.same_host(to)) {
    sender->on_bounce();
  }
}

void Station::on_broken(const Error& why) {
  broken_ = true;
  std::vector<PathId> ids;
  ids.reserve(addressees_.size());
  for (const auto& [id, addressee] : addressees_) ids.push_back(id);
  for (const PathId id : ids) {
    if (Addressee* addressee = find(id)) addressee->on_broken(why);
  }
}

}  // namespace dts::transport::datagram
