#include "transports/datagram/datagram.h"

#include <fmt/core.h>
#include <sodium.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "transports/datagram/dial.h"
#include "transports/datagram/station.h"
#include "transports/ip/binding.h"
#include "transports/ip/locate.h"
#include "transports/ticket.h"

namespace dts::transport {
namespace {

using datagram::Station;
using datagram::Yard;

Error no_ud() { return {Errc::kUnsupported, "this transport was made without the ud carrier"}; }

// Every worker's yard, so that a revocation can wait for each.
class Yards {
 public:
  void add(Yard& yard) {
    const std::lock_guard lock(mutex_);
    yards_.insert(&yard);
  }
  void remove(Yard& yard) {
    const std::lock_guard lock(mutex_);
    yards_.erase(&yard);
  }
  void wait_for_each() {
    const std::lock_guard lock(mutex_);
    for (Yard* yard : yards_) const std::lock_guard passed(yard->touching);
  }

 private:
  std::mutex mutex_;
  std::set<Yard*> yards_;
};

class StationListener final : public Listener {
 public:
  StationListener(std::shared_ptr<Station> station, Gate& gate) : station_(std::move(station)) {
    station_->gate = &gate;
  }
  ~StationListener() override { station_->gate = nullptr; }

  Address address() const override { return station_->address(); }
  bool alive() const override { return station_->is_usable(); }

 private:
  std::shared_ptr<Station> station_;
};

class DatagramDriver final : public Driver {
 public:
  DatagramDriver(Reactor& reactor, Yards& yards, datagram::UdProvider* ud)
      : yards_(yards), yard_{reactor, ud}, sweeper_(reactor, [this] { sweep(); }) {
    randombytes_buf(&yard_.commons.address_salt, sizeof yard_.commons.address_salt);
    yards_.add(yard_);
  }
  ~DatagramDriver() override { yards_.remove(yard_); }

  Result<std::unique_ptr<Listener>> listen(const PathSpec& spec, const Address& local,
                                           Gate& gate) override {
    auto station = station_at(spec, local, /*to_listen=*/true);
    if (!station) return station.error();
    return std::unique_ptr<Listener>(std::make_unique<StationListener>(std::move(*station), gate));
  }

  Result<std::unique_ptr<Dial>> dial(const PathSpec& spec, const Address& local,
                                     const Address& remote, ByteView ticket,
                                     DialCallback callback) override {
    if (auto checked = check_dial(remote, ticket); !checked) return checked.error();
    const auto target = ip::with_local_scope(remote, spec, local.scope());
    if (!target) return target.error();
    Result<Address> source = local.empty() || local.is_wildcard() ? spec.address : local;
    if (source->empty()) source = datagram::UdpCarrier::source_for(spec, *target);
    if (!source) return source.error();
    if (source->family() != remote.family()) {
      return Error{Errc::kNoAddress, fmt::format("cannot dial {} from {}: the families differ",
                                                 remote.to_string(), source->host())};
    }
    auto station = station_at(spec, source->with_port(0), /*to_listen=*/false);
    if (!station) return station.error();
    return datagram::start_dial(std::move(*station), *target, ticket, std::move(callback));
  }

  bool poll() override {
    bool found = false;
    // By index, since a callback may dial.
    // NOLINTNEXTLINE(modernize-loop-convert)
    for (std::size_t i = 0; i < stations_.size(); ++i) found |= stations_[i]->carrier().poll();
    return found;
  }
  bool prepare_to_sleep() override {
    return std::ranges::all_of(
        stations_, [](const auto& station) { return station->carrier().prepare_to_sleep(); });
  }

 private:
  static Result<> check_dial(const Address& remote, ByteView ticket) {
    if (auto checked = check_ticket(ticket); !checked) return checked.error();
    if (!remote.empty() && !remote.is_wildcard() && remote.port() != 0) return {};
    return Error{Errc::kInvalidArgument, "a dial needs the address and port of one host"};
  }

  Result<std::shared_ptr<Station>> station_at(const PathSpec& spec, const Address& local,
                                              bool to_listen) {
    // An answer must come from the address that was dialled, which a wildcard does not promise.
    if (local.empty() || local.is_wildcard()) {
      return Error{Errc::kInvalidArgument, "a datagram path needs one local address"};
    }
    if (spec.over_ud && yard_.ud == nullptr) return no_ud();
    const auto at = ip::with_local_scope(local, spec, 0);
    if (!at) return at.error();
    for (const auto& station : stations_) {
      const Address& own = station->address();
      if (station->spec() == spec && !(to_listen && station->gate != nullptr) &&
          (at->port() == 0 ? own.with_port(0) : own) == *at && station->is_usable()) {
        return share(*station);
      }
    }
    auto station = std::make_unique<Station>(yard_, spec);
    if (auto opened = station->open(*at); !opened) return opened.error();
    return share(*stations_.emplace_back(std::move(station)));
  }

  // The last holder may let go inside the station's own poll, so it is destroyed later.
  std::shared_ptr<Station> share(Station& station) {
    if (auto held = station.weak_from_this().lock()) return held;
    return {&station, [this](Station*) { sweeper_.arm(TimePoint()); }};
  }
  void sweep() {
    std::erase_if(stations_,
                  [](const auto& station) { return station->weak_from_this().expired(); });
  }

  Yards& yards_;
  Yard yard_;
  Timer sweeper_;
  std::vector<std::unique_ptr<Station>> stations_;
};

class DatagramTransport final : public Transport {
 public:
  explicit DatagramTransport(std::unique_ptr<datagram::UdProvider> ud) : ud_(std::move(ud)) {}

  Result<std::vector<InterfaceAddress>> locate(const PathSpec& spec, const Address& near) override {
    if (sodium_init() < 0) return Error{Errc::kSystem, "libsodium has no source of randomness"};
    if (!spec.over_ud) return ip::locate(spec, near);
    if (!ud_) return no_ud();
    return ud_->locate(spec, near);
  }
  std::unique_ptr<Driver> make_driver(Reactor& reactor) override {
    return std::make_unique<DatagramDriver>(reactor, yards_, ud_.get());
  }

  void attach(Memory& memory) override {
    std::uint32_t key = 0;
    while (key == 0) key = ++last_key_;
    memory.software_key.store(key, std::memory_order_release);
  }
  Result<> detach(Memory& memory) override {
    memory.software_key.store(0);
    yards_.wait_for_each();
    return {};
  }

 private:
  std::unique_ptr<datagram::UdProvider> ud_;
  Yards yards_;
  std::atomic<std::uint32_t> last_key_ = 0;
};

}  // namespace

std::unique_ptr<Transport> make_datagram_transport(std::unique_ptr<datagram::UdProvider> ud) {
  return std::make_unique<DatagramTransport>(std::move(ud));
}

}  // namespace dts::transport
