// The active side: resolve the address and the route, make the queue pair, connect.
#include <cerrno>
#include <optional>
#include <utility>

#include "base/log.h"
#include "base/out_of_memory.h"
#include "transports/verbs/connect.h"
#include "transports/verbs/connector.h"
#include "transports/verbs/iwarp_path.h"
#include "transports/verbs/wire.h"

namespace dts::transport::verbs {
namespace {

constexpr int kResolveLimitMs = 5000;
// The InfiniBand CM's reason for rejecting a port that has no listener.
constexpr int kRejectNoService = 8;

class CmDial final : public Dial, private CmClient {
 public:
  CmDial(Hub& hub, const Port& port, const Address& remote,
         std::optional<std::uint8_t> traffic_class, ByteView ticket, DialCallback callback)
      : hub_(hub),
        port_(port),
        remote_(remote.with_scope(port.interface_index)),
        traffic_class_(traffic_class),
        ticket_(ticket.begin(), ticket.end()),
        callback_(std::move(callback)) {}
  ~CmDial() override { release(); }

  // A fresh id has a fresh source port, so the fabric may hash this path to another route.
  Result<> start() {
    auto id = hub_.create_id();
    if (!id) return id.error();
    unconnected_ = std::move(*id);
    id_ = unconnected_.get();
    hub_.route(id_, *this);
    if (rdma_resolve_addr(id_, const_cast<sockaddr*>(port_.local.address.with_port(0).data()),
                          const_cast<sockaddr*>(remote_.data()), kResolveLimitMs) != 0) {
      return failed("rdma_resolve_addr");
    }
    return {};
  }

 private:
  // Empty while the dial goes on.
  using Outcome = std::optional<Result<Dialled>>;

  static Outcome if_failed(const Result<>& step) { return step ? Outcome() : step.error(); }

  // The callback may destroy this, so it runs after the step, and only once.
  template <typename Step>
  void take(Step step) {
    Outcome outcome = out_of_memory();
    if_memory_allows([&] { outcome = step(); });
    if (!outcome) return;
    release();
    std::exchange(callback_, nullptr)(std::move(*outcome));
  }

  void on_cm_event(CmEvent& event) override {
    take([&] { return follow(event); });
  }

  void on_device_event(const DeviceEvent& event) override {
    take([&]() -> Outcome { return event.ends(port_); });
  }

  Outcome follow(CmEvent& event) {
    switch (event.type) {
      case RDMA_CM_EVENT_ADDR_RESOLVED:
        return if_failed(resolve_route());
      case RDMA_CM_EVENT_ROUTE_RESOLVED:
        return if_failed(connect());
      case RDMA_CM_EVENT_CONNECT_RESPONSE:
      case RDMA_CM_EVENT_ESTABLISHED:  // iWARP's answer.
        return establish(event);
      case RDMA_CM_EVENT_REJECTED:
        return read_rejection(event);
      default:
        return event.failure(port_);
    }
  }

  Result<> resolve_route() {
    if (auto carried = port_.device->check_carries(*id_); !carried) return carried;
    if (auto set = set_ack_timeout(*id_, *port_.device); !set) return set;
    // The request carries it, so the peer's queue pair takes the same class.
    if (traffic_class_ &&
        rdma_set_option(id_, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &*traffic_class_, 1) != 0) {
      return failed("rdma_set_option");
    }
    if (rdma_resolve_route(id_, kResolveLimitMs) != 0) return failed("rdma_resolve_route");
    local_ = Address::from_sockaddr(rdma_get_local_addr(id_));
    return {};
  }

  Result<> connect() {
    const auto mtu = port_.mtu();
    if (!mtu) return mtu.error();
    mtu_max_ = static_cast<std::uint8_t>(*mtu);
    auto path = RcPath::create(hub_, port_, unconnected_);
    if (!path) return path.error();
    path_ = std::move(*path);
    const auto greeting = Greeting{Greeting::Kind::kDial, port_.device->probe_key(), ticket_,
                                   mtu_max_, port_.device->probe_address()}
                              .encode();
    if (dialect().over_tcp) return connect_elsewhere(greeting);
    rdma_conn_param parameters = path_->pair()->parameters(greeting);
    if (rdma_connect(id_, &parameters) != 0) return failed("rdma_connect");
    return {};
  }

  Result<> connect_elsewhere(const std::vector<std::byte>& greeting) {
    auto permit = hub_.permit_connect(remote_);
    if (!permit) return permit.error();
    const auto on_failed = [mailbox = hub_.mailbox(),
                            self = std::weak_ptr(self_)](int error_number) {
      // Failing that, the dial times out.
      if_memory_allows([&] {
        mailbox->post([self, error_number] {
          if (const auto dial = self.lock()) (*dial)->on_connect_failed(error_number);
        });
      });
    };
    auto connector = Connector::start(
        {std::move(*permit), path_->queue().keep_alive(), path_->pair(), greeting, on_failed});
    if (!connector) return connector.error();
    connector_ = std::move(*connector);
    return {};
  }

  void on_connect_failed(int error_number) {
    if (callback_) take([&] { return retry_or_explain(error_number); });
  }

  Outcome retry_or_explain(int error_number) {
    if (error_number == ECONNREFUSED) return nobody_listens();
    if ((error_number == EADDRINUSE || error_number == EADDRNOTAVAIL) &&
        ++port_tries_ < kPortTriesMax) {
      drop_attempt();
      return if_failed(start());
    }
    Error error = call_error("rdma_connect", port_.device->name(), error_number);
    if (error_number == ETIMEDOUT || error_number == EHOSTUNREACH || error_number == ENETUNREACH) {
      error.code = Errc::kUnreachable;
    }
    return error;
  }

  Result<Dialled> establish(CmEvent& event) {
    if (connector_) {
      // The kernel has settled these, and not every driver says how.
      event.reads_in_max = event.reads_out_max = UINT8_MAX;
      connector_.reset();
    }
    const auto greeting = Greeting::decode(event.private_data());
    if (!greeting || greeting->kind != Greeting::Kind::kAccept) return stranger();
    if (greeting->mtu < IBV_MTU_256 || greeting->mtu > mtu_max_) return stranger();
    const auto mtu = static_cast<ibv_mtu>(greeting->mtu);
    if (auto started = path_->start(event, {greeting->probe_address, greeting->probe_key}, mtu);
        !started)
      return started.error();
    if (dialect().over_tcp) {
      if (auto said = static_cast<IwarpPath&>(*path_).say_hello(); !said) return said.error();
    } else if (rdma_establish(id_) != 0) {
      return failed("rdma_establish");
    }
    hub_.route(std::exchange(id_, nullptr), *path_);
    return Dialled{{greeting->body.begin(), greeting->body.end()}, std::move(path_), local_};
  }

  Result<Dialled> read_rejection(const CmEvent& event) const {
    const std::string peer = remote_.to_string();
    if (event.status == kRejectNoService) return nobody_listens();
    const auto greeting = Greeting::decode(event.private_data());
    if (!greeting) return event.status == -ECONNREFUSED ? nobody_listens() : event.failure(port_);
    if (greeting->kind == Greeting::Kind::kRefuse) {
      return Dialled{{greeting->body.begin(), greeting->body.end()}, nullptr, local_};
    }
    if (greeting->kind != Greeting::Kind::kFailure) return stranger();
    return Error{Errc::kPathFailed, fmt::format("the peer at {} could not make the path: {}", peer,
                                                log::printable(text_of(greeting->body)))};
  }

  const Dialect& dialect() const { return hub_.devices().dialect(); }
  Error nobody_listens() const {
    return {Errc::kRefused,
            fmt::format("nothing listens for {} at {}", dialect().name, remote_.to_string())};
  }
  Error stranger() const {
    return {Errc::kProtocol,
            fmt::format("the peer at {} is not dts, or another version", remote_.to_string())};
  }
  Error failed(std::string_view call) const {
    return call_error(call, port_.device->name(), errno);
  }

  // A dial that is over must not hold its device.
  void release() {
    drop_attempt();
    port_.device.reset();
  }

  void drop_attempt() {
    if (id_ != nullptr) hub_.forget(std::exchange(id_, nullptr));
    if (connector_) static_cast<IwarpPath&>(*path_).abandon();
    path_.reset();
    connector_.reset();
    unconnected_.reset();
  }

  Hub& hub_;
  Port port_;
  Address local_;
  Address remote_;
  std::optional<std::uint8_t> traffic_class_;
  std::uint8_t mtu_max_ = 0;
  std::vector<std::byte> ticket_;
  DialCallback callback_;
  rdma_cm_id* id_ = nullptr;
  CmId unconnected_;  // Owns the id until the path does.
  std::unique_ptr<RcPath> path_;
  std::unique_ptr<Connector> connector_;  // On iWARP, until the peer has answered.
  int port_tries_ = 0;
  std::shared_ptr<CmDial*> self_ = std::make_shared<CmDial*>(this);  // Lets its news find this.
};

}  // namespace

Result<std::unique_ptr<Dial>> start_dial(Hub& hub, const Port& port, const Address& remote,
                                         std::optional<std::uint8_t> traffic_class, ByteView ticket,
                                         DialCallback callback) {
  if (!port.device->port_is_active(port.number)) {
    return Error{Errc::kUnreachable,
                 fmt::format("port {} is down", port.device->port_name(port.number))};
  }
  auto dial =
      std::make_unique<CmDial>(hub, port, remote, traffic_class, ticket, std::move(callback));
  if (const auto started = dial->start(); !started) return started.error();
  return std::unique_ptr<Dial>(std::move(dial));
}

}  // namespace dts::transport::verbs
