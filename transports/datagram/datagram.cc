#include "transports/datagram/datagram.h"

#include <fmt/format.h>
#include <sodium.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "transports/connect_request.h"
#include "transports/datagram/dial.h"
#include "transports/datagram/endpoint.h"
#include "transports/datagram/endpoint_link.h"
#include "transports/ip/binding.h"
#include "transports/ip/locate.h"

namespace dts::transport {
namespace {

using datagram::Endpoint;
using datagram::WorkerState;

Error no_ud() { return {Errc::kUnsupported, "this transport was made without the ud carrier"}; }

// Lists the state of every worker, so that revoking a region can wait until none of them is
// touching it. The transport owns it, and any thread may call it.
class WorkerStates {
 public:
  void add(WorkerState& worker) {
    const std::lock_guard lock(mutex_);
    workers_.insert(&worker);
  }
  void remove(WorkerState& worker) {
    const std::lock_guard lock(mutex_);
    workers_.erase(&worker);
  }
  void wait_for_each() {
    const std::lock_guard lock(mutex_);
    for (WorkerState* worker : workers_) const std::lock_guard passed(worker->region_mutex);
  }

 private:
  std::mutex mutex_;
  std::set<WorkerState*> workers_;
};

// Makes an endpoint accept dials, for as long as this object lives.
class EndpointListener final : public LinkListener {
 public:
  EndpointListener(std::shared_ptr<Endpoint> endpoint, AcceptHandler& accept_handler)
      : endpoint_(std::move(endpoint)) {
    endpoint_->accept_handler = &accept_handler;
  }
  ~EndpointListener() override { endpoint_->accept_handler = nullptr; }

  Address address() const override { return endpoint_->address(); }
  bool alive() const override { return endpoint_->is_usable(); }

 private:
  std::shared_ptr<Endpoint> endpoint_;
};

// Owns one worker's endpoints, and shares each among the listeners and dials that can use it. Only
// the worker's thread calls it.
class DatagramWorker final : public TransportWorker {
 public:
  DatagramWorker(Reactor& reactor, WorkerStates& workers, datagram::UdProvider* ud)
      : workers_(workers), worker_{reactor, ud}, sweeper_(reactor, [this] { sweep(); }) {
    randombytes_buf(&worker_.shared.address_salt, sizeof worker_.shared.address_salt);
    workers_.add(worker_);
  }
  ~DatagramWorker() override { workers_.remove(worker_); }

  Result<std::unique_ptr<LinkListener>> listen(const PathSpec& spec, const Address& local,
                                               AcceptHandler& accept_handler) override {
    auto endpoint = endpoint_at(spec, local, /*to_listen=*/true);
    if (!endpoint) return endpoint.error();
    return std::unique_ptr<LinkListener>(
        std::make_unique<EndpointListener>(std::move(*endpoint), accept_handler));
  }

  void encrypt(std::unique_ptr<Link>& link, const LinkSecrets& secrets) override {
    datagram::encrypt_link(*link, secrets);
  }

  Result<std::unique_ptr<Dial>> dial(const PathSpec& spec, const Address& local,
                                     const Address& remote, ByteView request,
                                     DialCallback callback) override {
    if (auto checked = check_dial(remote, request); !checked) return checked.error();
    const auto target = ip::with_local_scope(remote, spec, local.scope());
    if (!target) return target.error();
    Result<Address> source = local.empty() || local.is_wildcard() ? spec.address : local;
    if (source->empty()) source = datagram::UdpCarrier::source_for(spec, *target);
    if (!source) return source.error();
    if (source->family() != remote.family()) {
      return Error{Errc::kNoAddress, fmt::format("cannot dial {} from {}: the families differ",
                                                 remote.to_string(), source->host())};
    }
    auto endpoint = endpoint_at(spec, source->with_port(0), /*to_listen=*/false);
    if (!endpoint) return endpoint.error();
    return datagram::start_dial(std::move(*endpoint), *target, request, std::move(callback));
  }

  bool poll() override {
    bool found = false;
    // By index, since a callback may dial.
    // NOLINTNEXTLINE(modernize-loop-convert)
    for (std::size_t i = 0; i < endpoints_.size(); ++i) found |= endpoints_[i]->carrier().poll();
    return found;
  }
  bool prepare_to_sleep() override {
    return std::ranges::all_of(
        endpoints_, [](const auto& endpoint) { return endpoint->carrier().prepare_to_sleep(); });
  }

 private:
  static Result<> check_dial(const Address& remote, ByteView request) {
    if (auto checked = check_request(request); !checked) return checked.error();
    if (!remote.empty() && !remote.is_wildcard() && remote.port() != 0) return {};
    return Error{Errc::kInvalidArgument, "a dial needs the address and port of one host"};
  }

  Result<std::shared_ptr<Endpoint>> endpoint_at(const PathSpec& spec, const Address& local,
                                                bool to_listen) {
    // An answer must come from the address that was dialled, which a wildcard does not promise.
    if (local.empty() || local.is_wildcard()) {
      return Error{Errc::kInvalidArgument, "a datagram path needs one local address"};
    }
    if (spec.over_ud && worker_.ud == nullptr) return no_ud();
    const auto at = ip::with_local_scope(local, spec, 0);
    if (!at) return at.error();
    for (const auto& endpoint : endpoints_) {
      const Address& own = endpoint->address();
      if (endpoint->spec() == spec && !(to_listen && endpoint->accept_handler != nullptr) &&
          (at->port() == 0 ? own.with_port(0) : own) == *at && endpoint->is_usable()) {
        return share(*endpoint);
      }
    }
    auto endpoint = std::make_unique<Endpoint>(worker_, spec);
    if (auto opened = endpoint->open(*at); !opened) return opened.error();
    return share(*endpoints_.emplace_back(std::move(endpoint)));
  }

  // The last holder may drop an endpoint from inside that endpoint's own poll, so a timer destroys
  // it later.
  std::shared_ptr<Endpoint> share(Endpoint& endpoint) {
    if (auto held = endpoint.weak_from_this().lock()) return held;
    return {&endpoint, [this](Endpoint*) { sweeper_.arm(TimePoint()); }};
  }
  void sweep() {
    std::erase_if(endpoints_,
                  [](const auto& endpoint) { return endpoint->weak_from_this().expired(); });
  }

  WorkerStates& workers_;
  WorkerState worker_;
  Timer sweeper_;
  std::vector<std::unique_ptr<Endpoint>> endpoints_;
};

// Gives each region a key in software, and registers nothing with a device. Its owner and its
// threads are as for any Transport.
class DatagramTransport final : public Transport {
 public:
  explicit DatagramTransport(std::unique_ptr<datagram::UdProvider> ud) : ud_(std::move(ud)) {}

  Result<std::vector<InterfaceAddress>> locate(const PathSpec& spec, const Address& near) override {
    if (sodium_init() < 0) return Error{Errc::kSystem, "libsodium has no source of randomness"};
    if (!spec.over_ud) return ip::locate(spec, near);
    if (!ud_) return no_ud();
    return ud_->locate(spec, near);
  }
  std::unique_ptr<TransportWorker> make_worker(Reactor& reactor) override {
    return std::make_unique<DatagramWorker>(reactor, workers_, ud_.get());
  }

  void attach(Memory& memory) override {
    std::uint32_t key = 0;
    while (key == 0) key = ++last_key_;
    memory.software_key.store(key, std::memory_order_release);
  }
  Result<> detach(Memory& memory) override {
    memory.software_key.store(0);
    workers_.wait_for_each();
    return {};
  }

 private:
  std::unique_ptr<datagram::UdProvider> ud_;
  WorkerStates workers_;
  std::atomic<std::uint32_t> last_key_ = 0;
};

}  // namespace

std::unique_ptr<Transport> make_datagram_transport(std::unique_ptr<datagram::UdProvider> ud) {
  return std::make_unique<DatagramTransport>(std::move(ud));
}

}  // namespace dts::transport
