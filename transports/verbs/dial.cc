// The active side: resolve the address and the route, make the queue pair, connect.
#include <cerrno>
#include <optional>
#include <utility>

#include "base/log.h"
#include "base/out_of_memory.h"
#include "transports/verbs/connect.h"
#include "transports/verbs/link_builder.h"
#include "transports/verbs/wire.h"

namespace dts::transport::verbs {
namespace {

constexpr int kResolveLimitMs = 5000;
// The InfiniBand CM's reason for rejecting a port that has no listener.
constexpr int kRejectNoService = 8;

// Follows rdma_cm's events until the peer accepts or refuses. The caller of dial() owns it, and
// only the worker's thread calls it.
class CmDial final : public Dial, private CmClient {
 public:
  CmDial(VerbsWorker& verbs_worker, const Port& port, const Address& remote,
         std::optional<std::uint8_t> traffic_class, ByteView request, DialCallback callback)
      : verbs_worker_(verbs_worker),
        port_(port),
        remote_(remote.with_scope(port.interface_index)),
        traffic_class_(traffic_class),
        request_(request.begin(), request.end()),
        callback_(std::move(callback)) {}
  ~CmDial() override { release(); }

  // A fresh id has a fresh source port, so the fabric may hash this link to another route.
  Result<> start() {
    auto id = verbs_worker_.create_id();
    if (!id) return id.error();
    id_ = port_.device->control().own_id(std::move(*id));
    verbs_worker_.route(id_.get(), *this);
    if (rdma_resolve_addr(id_.get(), const_cast<sockaddr*>(port_.local.address.with_port(0).data()),
                          const_cast<sockaddr*>(remote_.data()), kResolveLimitMs) != 0) {
      return failed("rdma_resolve_addr");
    }
    return {};
  }

 private:
  // Empty while the dial goes on.
  using Outcome = std::optional<Result<DialResult>>;

  static Outcome if_failed(const Result<>& step) { return step ? Outcome() : step.error(); }

  // Runs one step, and ends the dial if the step has an outcome. The callback may destroy this
  // object, so it comes last.
  template <typename Step>
  void take(Step step) {
    Outcome outcome = catch_out_of_memory(step);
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
    // The peer may use the link, and close it, before this end hears that its own side has started.
    if (!answer_.empty()) {
      if (!early_end_) early_end_ = std::move(event);
      return std::nullopt;
    }
    switch (event.type) {
      case RDMA_CM_EVENT_ADDR_RESOLVED:
        return if_failed(resolve_route());
      case RDMA_CM_EVENT_ROUTE_RESOLVED:
        builder_.emplace(verbs_worker_, port_, id_, [this](auto link) {
          take([&] { return if_failed(link ? connect(std::move(*link)) : link.error()); });
        });
        return std::nullopt;
      case RDMA_CM_EVENT_CONNECT_RESPONSE:
      case RDMA_CM_EVENT_ESTABLISHED:  // On iWARP the reply comes in this one.
        return if_failed(establish(event));
      case RDMA_CM_EVENT_REJECTED:
        return read_rejection(event);
      default:
        return event.failure(port_);
    }
  }

  Result<> resolve_route() {
    if (auto carried = port_.device->check_carries(*id_); !carried) return carried;
    if (auto set = set_ack_timeout(*id_, port_); !set) return set;
    // The request carries it, so the peer's queue pair takes the same class.
    if (traffic_class_ &&
        rdma_set_option(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &*traffic_class_, 1) != 0) {
      return failed("rdma_set_option");
    }
    if (rdma_resolve_route(id_.get(), kResolveLimitMs) != 0) return failed("rdma_resolve_route");
    local_ = Address::from_sockaddr(rdma_get_local_addr(id_.get()));
    return {};
  }

  Result<> connect(std::unique_ptr<RcLink> link) {
    link_ = std::move(link);
    mtu_max_ = static_cast<std::uint8_t>(link_->mtu_max());
    if (request_.size() <= PrivateData::kBodyBytesMaxBesideWindow) {
      offered_window_ = link_->resting_window();
    }
    const auto private_data = PrivateData{PrivateData::Kind::kDial,
                                          port_.device->probe_key(),
                                          request_,
                                          mtu_max_,
                                          port_.device->probe_address(),
                                          offered_window_}
                                  .encode();
    return link_->connect(remote_, private_data, [this](const Error& error, int error_number) {
      take([&] { return retry_or_explain(error, error_number); });
    });
  }

  Outcome retry_or_explain(Error error, int error_number) {
    if (error_number == ECONNREFUSED) return nobody_listens();
    if ((error_number == EADDRINUSE || error_number == EADDRNOTAVAIL) &&
        ++port_tries_ < kPortTriesMax) {
      drop_attempt();
      return if_failed(start());
    }
    if (error_number == ETIMEDOUT || error_number == EHOSTUNREACH || error_number == ENETUNREACH) {
      error.code = Errc::kUnreachable;
    }
    return error;
  }

  Result<> establish(CmEvent& event) {
    link_->on_accepted(event);
    const auto private_data = PrivateData::decode(event.private_data());
    if (!private_data || private_data->kind != PrivateData::Kind::kAccept) return not_dts();
    if (private_data->mtu < IBV_MTU_256 || private_data->mtu > mtu_max_) return not_dts();
    const auto mtu = static_cast<ibv_mtu>(private_data->mtu);
    if (offered_window_ == 0 && private_data->resting_window != 0) return not_dts();
    answer_.assign(private_data->body.begin(), private_data->body.end());
    return link_->start(event, *private_data, mtu, {}, [this](const Result<>& started) {
      take([&] { return started ? hand_over() : if_failed(started); });
    });
  }

  Outcome hand_over() {
    verbs_worker_.route(std::exchange(id_, nullptr).get(), *link_);
    if (early_end_) link_->on_cm_event(*early_end_);
    return DialResult{std::move(answer_), std::move(link_), local_};
  }

  Result<DialResult> read_rejection(const CmEvent& event) const {
    const std::string peer = remote_.to_string();
    if (event.status == kRejectNoService) return nobody_listens();
    const auto private_data = PrivateData::decode(event.private_data());
    if (!private_data)
      return event.status == -ECONNREFUSED ? nobody_listens() : event.failure(port_);
    if (private_data->kind == PrivateData::Kind::kRefuse) {
      return DialResult{{private_data->body.begin(), private_data->body.end()}, nullptr, local_};
    }
    if (private_data->kind != PrivateData::Kind::kFailure) return not_dts();
    return Error{Errc::kPathFailed, fmt::format("the peer at {} could not make the path: {}", peer,
                                                log::printable(text_of(private_data->body)))};
  }

  const RdmaProtocol& protocol() const { return verbs_worker_.devices().protocol(); }
  Error nobody_listens() const {
    return {Errc::kRefused,
            fmt::format("nothing listens for {} at {}", protocol().name, remote_.to_string())};
  }
  Error not_dts() const {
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
    // The link may leave its queue pair, and with it the id, to a thread that must be the last
    // holder.
    if (id_ != nullptr) verbs_worker_.forget(std::exchange(id_, nullptr).get());
    builder_.reset();
    link_.reset();
  }

  VerbsWorker& verbs_worker_;
  Port port_;
  Address local_;
  Address remote_;
  std::optional<std::uint8_t> traffic_class_;
  std::uint8_t mtu_max_ = 0;
  std::uint8_t offered_window_ = 0;
  std::vector<std::byte> request_;
  DialCallback callback_;
  std::vector<std::byte> answer_;  // Once the peer has accepted.
  std::optional<CmEvent> early_end_;
  std::shared_ptr<rdma_cm_id> id_;
  std::optional<LinkBuilder> builder_;
  std::unique_ptr<RcLink> link_;
  int port_tries_ = 0;
};

}  // namespace

Result<std::unique_ptr<Dial>> start_dial(VerbsWorker& verbs_worker, const Port& port,
                                         const Address& remote,
                                         std::optional<std::uint8_t> traffic_class,
                                         ByteView request, DialCallback callback) {
  if (const auto up = port.check_up(); !up) return Error{Errc::kUnreachable, up.error().message};
  auto dial = std::make_unique<CmDial>(verbs_worker, port, remote, traffic_class, request,
                                       std::move(callback));
  if (const auto started = dial->start(); !started) return started.error();
  return std::unique_ptr<Dial>(std::move(dial));
}

}  // namespace dts::transport::verbs
