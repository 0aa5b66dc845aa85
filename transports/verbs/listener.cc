// The passive side: ask the AcceptHandler, make the queue pair, accept, and wait for the peer to
// confirm.
#include <algorithm>
#include <cassert>
#include <cerrno>
#include <list>
#include <utility>

#include "base/log.h"
#include "base/out_of_memory.h"
#include "transports/verbs/connect.h"
#include "transports/verbs/rc_link.h"
#include "transports/verbs/wire.h"

namespace dts::transport::verbs {
namespace {

constexpr int kBacklog = 1024;
// Accepted dials that are not links yet. Each holds a queue pair.
constexpr std::size_t kPendingMax = 1024;
constexpr Duration kPendingLimit = std::chrono::seconds(10);

std::vector<std::byte> failure(std::string_view why) {
  const ByteView text = bytes_of(why.substr(0, PrivateData::kTextBytesMax));
  return PrivateData{PrivateData::Kind::kFailure, 0, text}.encode();
}

void reject(rdma_cm_id& id, ByteView private_data) {
  // If this fails, destroying the id rejects the dial with no reason.
  rdma_reject(&id, private_data.data(), static_cast<std::uint8_t>(private_data.size()));
}

// Listens on one address of one port. The caller of listen() owns it, and only the worker's thread
// calls it.
class CmListener final : public LinkListener, private CmClient {
 public:
  CmListener(VerbsWorker& verbs_worker, const Port& port, AcceptHandler& accept_handler)
      : verbs_worker_(verbs_worker), port_(port), accept_handler_(accept_handler) {}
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
    auto id = verbs_worker_.create_id();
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
      port_taken_ = errno == EADDRINUSE && protocol().over_tcp;
      Error error = call_error("rdma_listen", port_.device->name(), errno);
      if (port_taken_) {
        error.message = fmt::format(
            "iWARP cannot listen at {}, because that TCP port is in use; give the path a `port` "
            "that differs from every TCP path's and from the one where the peers meet",
            address_.to_string());
      }
      return error;
    }
    verbs_worker_.route(id_.get(), *this);
    return {};
  }

  const RdmaProtocol& protocol() const { return verbs_worker_.devices().protocol(); }

  // A dial that has been accepted, and that the peer has yet to confirm.
  struct PendingLink final : CmClient {
    explicit PendingLink(CmListener& owner)
        : listener(owner),
          limit(owner.verbs_worker_.reactor(), [this] { drop(); }),
          confirmed(owner.verbs_worker_.reactor(), [this] { listener.hand_over(*this); }) {}

    void on_cm_event(CmEvent& event) override {
      if (event.type != RDMA_CM_EVENT_ESTABLISHED) return drop();
      if (!awaits_first_message) listener.hand_over(*this);
    }
    void on_device_event(const DeviceEvent& event) override {
      if (event.ends(listener.port_)) drop();
    }
    void drop() { listener.pending_.erase(place); }

    CmListener& listener;
    std::list<PendingLink>::iterator place;
    std::vector<std::byte> request;
    Address remote;
    std::unique_ptr<RcLink> link;
    bool awaits_first_message = false;
    Timer limit;
    // On iWARP the peer's first message confirms. That arrives inside a poll of the completion
    // queue, so this timer puts the hand-over off until the poll is over.
    Timer confirmed;
  };

  void on_cm_event(CmEvent& event) override {
    if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) return on_request(event);
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL || event.type == RDMA_CM_EVENT_ADDR_CHANGE) {
      release();
    }
  }

  // The listener survives a port that goes down, and accepts again when the port is back.
  void on_device_event(const DeviceEvent& event) override {
    if (event.kind != DeviceEvent::Kind::kPortDown && event.ends(port_)) release();
  }

  void on_request(CmEvent& event) {
    rdma_cm_id& id = *event.request;
    // The new entry is kept out here because its link may own the id, which a rejection still
    // needs.
    std::list<PendingLink> added;
    if (!if_memory_allows([&] { answer_request(event, added); })) reject(id, no_memory_);
  }

  void answer_request(CmEvent& event, std::list<PendingLink>& added) {
    rdma_cm_id& id = *event.request;
    const auto private_data = PrivateData::decode(event.private_data());
    if (!private_data || private_data->kind != PrivateData::Kind::kDial ||
        private_data->mtu < IBV_MTU_256) {
      return reject(id, failure("the request is not from this version of dts"));
    }
    if (pending_.size() >= kPendingMax) return reject(id, failure("too many dials at once"));
    const Address remote =
        Address::from_sockaddr(rdma_get_peer_addr(&id)).with_scope(port_.interface_index);
    const ConnectReply answer = accept_handler_.on_request(private_data->body, remote);
    assert(!answer.bytes.empty() && answer.bytes.size() <= kRequestBytesMax);
    if (!answer.accepted)
      return reject(id, PrivateData{PrivateData::Kind::kRefuse, 0, answer.bytes}.encode());

    PendingLink& pending = added.emplace_front(*this);
    pending.request.assign(private_data->body.begin(), private_data->body.end());
    pending.remote = remote;
    if (const auto accepted = accept(event, *private_data, answer.bytes, pending); !accepted) {
      report(accepted.error(), remote);
      return reject(id, failure(accepted.error().message));
    }
    pending_.splice(pending_.begin(), added);
    pending.place = pending_.begin();
    pending.limit.arm(Clock::now() + kPendingLimit);
  }

  // Whatever can fail comes before rdma_accept(), while the dialler can still be told why.
  Result<> accept(CmEvent& event, const PrivateData& dial, ByteView answer, PendingLink& pending) {
    const Device& device = *port_.device;
    rdma_cm_id& id = *event.request;
    if (auto carried = device.check_carries(id); !carried) return carried;
    if (auto set = set_ack_timeout(id, device); !set) return set;
    const auto own_mtu = port_.mtu();
    if (!own_mtu) return own_mtu.error();
    const std::uint8_t mtu = std::min(dial.mtu, static_cast<std::uint8_t>(*own_mtu));
    auto created = make_rc_link(verbs_worker_, port_, event.request);
    if (!created) return created.error();
    const auto& link = pending.link = std::move(*created);
    verbs_worker_.route(&id, pending);
    pending.awaits_first_message = link->await_first_message(
        [this, &pending] { pending.confirmed.arm(verbs_worker_.reactor().now()); });
    if (auto started = link->start(event, dial, static_cast<ibv_mtu>(mtu)); !started)
      return started;
    const std::uint8_t window = dial.resting_window != 0 ? link->resting_window() : 0;
    const auto private_data = PrivateData{PrivateData::Kind::kAccept,
                                          device.probe_key(),
                                          answer,
                                          mtu,
                                          device.probe_address(),
                                          window}
                                  .encode();
    rdma_conn_param parameters = link->pair().parameters(private_data);
    if (rdma_accept(&id, &parameters) != 0) return call_error("rdma_accept", device.name(), errno);
    return {};
  }

  // The AcceptHandler is never told of this failure, and only this host's operator can mend it, so
  // it is logged.
  void report(const Error& error, const Address& remote) {
    const bool repeated = std::exchange(warned_of_, error.code) == error.code;
    log::write(repeated ? log::Level::kDebug : log::Level::kWarning,
               fmt::format("cannot accept a path over {} from {}: {}", protocol().name,
                           remote.host(), error.message));
  }

  void hand_over(PendingLink& pending) {
    std::unique_ptr<RcLink> link = std::move(pending.link);
    const std::vector<std::byte> request = std::move(pending.request);
    const Address remote = pending.remote;
    pending.drop();
    verbs_worker_.route(link->pair().id(), *link);
    accept_handler_.on_link(request, std::move(link), address_, remote);
  }

  void release() {
    pending_.clear();
    if (id_) verbs_worker_.forget(id_.get());
    id_.reset();
    port_.device.reset();
  }

  VerbsWorker& verbs_worker_;
  Port port_;
  AcceptHandler& accept_handler_;
  Address address_;
  CmId id_;
  std::list<PendingLink> pending_;
  const std::vector<std::byte> no_memory_ = failure(out_of_memory().message);
  bool port_taken_ = false;  // The last try found the port in use by a TCP socket.
  Errc warned_of_ = Errc::kOk;
};

}  // namespace

Result<std::unique_ptr<LinkListener>> start_listener(VerbsWorker& verbs_worker, const Port& port,
                                                     std::uint16_t local_port,
                                                     AcceptHandler& accept_handler) {
  auto listener = std::make_unique<CmListener>(verbs_worker, port, accept_handler);
  if (const auto started = listener->start(local_port); !started) return started.error();
  return std::unique_ptr<LinkListener>(std::move(listener));
}

}  // namespace dts::transport::verbs
