// The passive side: ask the gate, make the queue pair, accept, and wait for the peer's last word.
#include <algorithm>
#include <cassert>
#include <cerrno>
#include <list>
#include <utility>

#include "base/log.h"
#include "base/out_of_memory.h"
#include "transports/verbs/connect.h"
#include "transports/verbs/iwarp_path.h"
#include "transports/verbs/wire.h"

namespace dts::transport::verbs {
namespace {

constexpr int kBacklog = 1024;
// Accepted dials that are not paths yet. Each holds a queue pair.
constexpr std::size_t kArrivalsMax = 1024;
constexpr Duration kArrivalLimit = std::chrono::seconds(10);

std::vector<std::byte> failure(std::string_view why) {
  const ByteView text = bytes_of(why.substr(0, Greeting::kTextBytesMax));
  return Greeting{Greeting::Kind::kFailure, 0, text}.encode();
}

void reject(rdma_cm_id& id, ByteView greeting) {
  // If this fails, destroying the id rejects the dial with no reason.
  rdma_reject(&id, greeting.data(), static_cast<std::uint8_t>(greeting.size()));
}

class CmListener final : public Listener, private CmClient {
 public:
  CmListener(Hub& hub, const Port& port, Gate& gate) : hub_(hub), port_(port), gate_(gate) {}
  ~CmListener() override { release(); }

  Result<> start(std::uint16_t local_port) {
    Result<> listening = listen(local_port);
    for (int tries = 1; port_taken_ && local_port == 0 && tries < kPortTriesMax; ++tries) {
      listening = listen(0);
    }
    return listening;
  }

  Address address() const override { return address_; }
  bool alive() const override { return id_ != nullptr; }

 private:
  Result<> listen(std::uint16_t local_port) {
    port_taken_ = false;
    auto id = hub_.create_id();
    if (!id) return id.error();
    id_ = std::move(*id);
    address_ = port_.local.address.with_port(local_port);
    if (rdma_bind_addr(id_.get(), const_cast<sockaddr*>(address_.data())) != 0) {
      const int error_number = errno;
      return call_error("rdma_bind_addr", address_.to_string(), error_number);
    }
    if (auto carried = port_.device->check_carries(*id_); !carried) return carried;
    address_ = address_.with_port(ntohs(rdma_get_src_port(id_.get())));
    if (rdma_listen(id_.get(), kBacklog) != 0) {
      port_taken_ = errno == EADDRINUSE && dialect().over_tcp;
      Error error = call_error("rdma_listen", port_.device->name(), errno);
      if (port_taken_) {
        error.message = fmt::format(
            "iWARP cannot listen at {}, because that TCP port is in use; give the path a `port` "
            "that differs from every TCP path's and from the one where the peers meet",
            address_.to_string());
      }
      return error;
    }
    hub_.route(id_.get(), *this);
    return {};
  }

  const Dialect& dialect() const { return hub_.devices().dialect(); }

  struct Arrival final : CmClient {
    explicit Arrival(CmListener& owner)
        : listener(owner),
          limit(owner.hub_.reactor(), [this] { drop(); }),
          greeted(owner.hub_.reactor(), [this] { listener.hand_over(*this); }) {}

    void on_cm_event(CmEvent& event) override {
      if (event.type != RDMA_CM_EVENT_ESTABLISHED) return drop();
      if (!listener.dialect().over_tcp) listener.hand_over(*this);
    }
    void on_device_event(const DeviceEvent& event) override {
      if (event.ends(listener.port_)) drop();
    }
    void drop() { listener.arrivals_.erase(place); }

    CmListener& listener;
    std::list<Arrival>::iterator place;
    std::vector<std::byte> ticket;
    Address remote;
    std::unique_ptr<RcPath> path;
    Timer limit;
    Timer greeted;  // On iWARP the last word is the hello, which arrives inside a poll.
  };

  void on_cm_event(CmEvent& event) override {
    if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) return on_request(event);
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL || event.type == RDMA_CM_EVENT_ADDR_CHANGE) {
      release();
    }
  }

  // It outlasts a port that is down, and accepts again when the port is back.
  void on_device_event(const DeviceEvent& event) override {
    if (event.kind != DeviceEvent::Kind::kPortDown && event.ends(port_)) release();
  }

  void on_request(CmEvent& event) {
    rdma_cm_id& id = *event.request;
    std::list<Arrival> pending;  // Its path may own the id, which a rejection needs.
    if (!if_memory_allows([&] { answer_request(event, pending); })) reject(id, no_memory_);
  }

  void answer_request(CmEvent& event, std::list<Arrival>& pending) {
    rdma_cm_id& id = *event.request;
    const auto greeting = Greeting::decode(event.private_data());
    if (!greeting || greeting->kind != Greeting::Kind::kDial || greeting->mtu < IBV_MTU_256) {
      return reject(id, failure("the request is not from this version of dts"));
    }
    if (arrivals_.size() >= kArrivalsMax) return reject(id, failure("too many dials at once"));
    const Address remote =
        Address::from_sockaddr(rdma_get_peer_addr(&id)).with_scope(port_.interface_index);
    const Answer answer = gate_.on_ticket(greeting->body, remote);
    assert(!answer.bytes.empty() && answer.bytes.size() <= kTicketBytesMax);
    if (!answer.accepted)
      return reject(id, Greeting{Greeting::Kind::kRefuse, 0, answer.bytes}.encode());

    Arrival& arrival = pending.emplace_front(*this);
    arrival.ticket.assign(greeting->body.begin(), greeting->body.end());
    arrival.remote = remote;
    if (const auto accepted = accept(event, *greeting, answer.bytes, arrival); !accepted) {
      report(accepted.error(), remote);
      return reject(id, failure(accepted.error().message));
    }
    arrivals_.splice(arrivals_.begin(), pending);
    arrival.place = arrivals_.begin();
    arrival.limit.arm(Clock::now() + kArrivalLimit);
  }

  // Whatever can fail comes before rdma_accept(), while the dialler can still be told why.
  Result<> accept(CmEvent& event, const Greeting& dial, ByteView answer, Arrival& arrival) {
    const Device& device = *port_.device;
    rdma_cm_id& id = *event.request;
    if (auto carried = device.check_carries(id); !carried) return carried;
    if (auto set = set_ack_timeout(id, device); !set) return set;
    const auto own_mtu = port_.mtu();
    if (!own_mtu) return own_mtu.error();
    const std::uint8_t mtu = std::min(dial.mtu, static_cast<std::uint8_t>(*own_mtu));
    auto created = RcPath::create(hub_, port_, event.request);
    if (!created) return created.error();
    const auto& path = arrival.path = std::move(*created);
    hub_.route(&id, arrival);
    if (dialect().over_tcp) {
      static_cast<IwarpPath&>(*path).await_hello(
          [this, &arrival] { arrival.greeted.arm(hub_.reactor().now()); });
    }
    if (auto started =
            path->start(event, {dial.probe_address, dial.probe_key}, static_cast<ibv_mtu>(mtu));
        !started)
      return started;
    const auto greeting =
        Greeting{Greeting::Kind::kAccept, device.probe_key(), answer, mtu, device.probe_address()}
            .encode();
    rdma_conn_param parameters = path->pair()->parameters(greeting);
    if (rdma_accept(&id, &parameters) != 0) return call_error("rdma_accept", device.name(), errno);
    return {};
  }

  // The gate never hears of it, and only this host's operator can mend it.
  void report(const Error& error, const Address& remote) {
    const bool repeated = std::exchange(warned_of_, error.code) == error.code;
    log::write(repeated ? log::Level::kDebug : log::Level::kWarning,
               fmt::format("cannot accept a path over {} from {}: {}", dialect().name,
                           remote.host(), error.message));
  }

  void hand_over(Arrival& arrival) {
    std::unique_ptr<RcPath> path = std::move(arrival.path);
    const std::vector<std::byte> ticket = std::move(arrival.ticket);
    const Address remote = arrival.remote;
    arrival.drop();
    hub_.route(path->pair()->id(), *path);
    gate_.on_path(ticket, std::move(path), address_, remote);
  }

  void release() {
    arrivals_.clear();
    if (id_) hub_.forget(id_.get());
    id_.reset();
    port_.device.reset();
  }

  Hub& hub_;
  Port port_;
  Gate& gate_;
  Address address_;
  CmId id_;
  std::list<Arrival> arrivals_;
  const std::vector<std::byte> no_memory_ = failure(out_of_memory().message);
  bool port_taken_ = false;  // By TCP, at the last try.
  Errc warned_of_ = Errc::kOk;
};

}  // namespace

Result<std::unique_ptr<Listener>> start_listener(Hub& hub, const Port& port,
                                                 std::uint16_t local_port, Gate& gate) {
  auto listener = std::make_unique<CmListener>(hub, port, gate);
  if (const auto started = listener->start(local_port); !started) return started.error();
  return std::unique_ptr<Listener>(std::move(listener));
}

}  // namespace dts::transport::verbs
