// The passive side: ask the AcceptHandler, make the queue pair, accept, and wait for the peer to
// confirm.
#include <algorithm>
#include <cassert>
#include <cerrno>
#include <future>
#include <list>
#include <optional>
#include <utility>

#include "base/log.h"
#include "base/out_of_memory.h"
#include "transports/verbs/connect.h"
#include "transports/verbs/link_builder.h"
#include "transports/verbs/wire.h"

namespace dts::transport::verbs {
namespace {

constexpr int kBacklog = 1024;
// Accepted dials that are not links yet. Each holds a queue pair.
constexpr std::size_t kPendingMax = 1024;
constexpr Duration kPendingLimit = std::chrono::seconds(10);
// siw has no firmware that could hang, so it answers late only when the processors are busy.
constexpr Duration kSiwPatience = std::chrono::seconds(1);

std::vector<std::byte> failure(std::string_view why) {
  const ByteView text = bytes_of(why.substr(0, PrivateData::kTextBytesMax));
  return PrivateData{PrivateData::Kind::kFailure, 0, text}.encode();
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
  bool alive() const override {
    return id_ != nullptr && (!late_status_.valid() || is_opening() || *late_status_.get() == 0);
  }

 private:
  Result<> listen(std::uint16_t local_port) {
    port_taken_ = false;
    auto id = verbs_worker_.create_id();
    if (!id) return id.error();
    address_ = port_.local.address.with_port(local_port);
    if (rdma_bind_addr(id->get(), const_cast<sockaddr*>(address_.data())) != 0) {
      const int error_number = errno;
      return call_error("rdma_bind_addr", address_.to_string(), error_number);
    }
    if (auto carried = port_.device->check_carries(**id); !carried) return carried;
    address_ = address_.with_port(ntohs(rdma_get_src_port(id->get())));
    id_ = protocol().over_tcp ? port_.device->control().own(std::move(*id)) : std::move(*id);
    if (const int status = open_port(); status != 0) {
      port_taken_ = status == EADDRINUSE && protocol().over_tcp;
      Error error = call_error("rdma_listen", port_.device->name(), status);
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

  // Returns 0 or an error number. On an iWARP NIC, opening and closing a port are control verbs. If
  // the device is late, this returns 0: dials are refused until it answers, and alive() shows
  // whether it failed.
  int open_port() {
    auto call = [id = id_]() mutable -> Result<int> {
      return rdma_listen(std::exchange(id, nullptr).get(), kBacklog) == 0 ? 0 : errno;
    };
    if (!protocol().over_tcp) return *call();
    auto status = port_.device->control().submit(std::move(call));
    if (await(status)) return *status.get();
    late_status_ = status.share();
    return 0;
  }

  bool is_opening() const {
    return late_status_.valid() && late_status_.wait_for(Duration()) != std::future_status::ready;
  }

  // It waits, so that the port's number is free on return unless the device is late.
  void close_port() {
    verbs_worker_.forget(id_.get());
    if (!protocol().over_tcp || is_opening()) return id_.reset();
    auto call = [id = std::move(id_)]() mutable -> Result<> {
      id.reset();
      return {};
    };
    if_memory_allows([&] { await(port_.device->control().submit(std::move(call))); });
  }

  template <typename T>
  bool await(const std::future<T>& future) {
    Device& device = *port_.device;
    return device.control().await(future,
                                  device.is_siw() ? Clock::now() + kSiwPatience : TimePoint());
  }

  const RdmaProtocol& protocol() const { return verbs_worker_.devices().protocol(); }

  // A dial that the AcceptHandler has accepted, and that is not a link yet.
  struct PendingLink final : CmClient {
    explicit PendingLink(CmListener& owner)
        : listener(owner),
          limit(owner.verbs_worker_.reactor(), [this] { drop(); }),
          ready(owner.verbs_worker_.reactor(), [this] { listener.hand_over(*this); }) {}
    PendingLink(const PendingLink&) = delete;
    PendingLink& operator=(const PendingLink&) = delete;
    virtual ~PendingLink() {
      if (id) listener.verbs_worker_.forget(id.get());
    }

    void on_cm_event(CmEvent& event) override {
      if (event.type == RDMA_CM_EVENT_ESTABLISHED) {
        if (!awaits_first_message) note(is_confirmed);
      } else if (!is_confirmed) {
        drop();
      } else if (!early_end) {
        early_end = std::move(event);
      }
    }
    void on_device_event(const DeviceEvent& event) override {
      if (event.ends(listener.port_)) drop();
    }
    void note(bool& step) {
      step = true;
      if (has_started && is_confirmed) ready.arm(listener.verbs_worker_.reactor().now());
    }
    void drop() { listener.pending_.erase(place); }

    CmListener& listener;
    std::list<PendingLink>::iterator place;
    CmEvent dial;
    std::shared_ptr<rdma_cm_id> id;
    std::vector<std::byte> answer;
    Address remote;
    std::optional<LinkBuilder> builder;
    std::unique_ptr<RcLink> link;
    bool awaits_first_message = false;
    // The peer can confirm, and even close, before the pool reports that the reply has left.
    bool has_started = false;
    bool is_confirmed = false;
    std::optional<CmEvent> early_end;
    Timer limit;
    // On iWARP the peer's first message confirms. That arrives inside a poll of the completion
    // queue, so this timer puts the hand-over off until the poll is over.
    Timer ready;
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

  // With no memory even for this, the id is destroyed, which rejects the dial with no reason.
  void on_request(CmEvent& event) {
    const auto id = port_.device->control().own_id(std::move(event.request));
    if (!if_memory_allows([&] { answer_request(event, id); })) reject(id, no_memory_);
  }

  void answer_request(CmEvent& event, const std::shared_ptr<rdma_cm_id>& id) {
    const auto private_data = PrivateData::decode(event.private_data());
    if (!private_data || private_data->kind != PrivateData::Kind::kDial ||
        private_data->mtu < IBV_MTU_256) {
      return reject(id, failure("the request is not from this version of dts"));
    }
    if (pending_.size() >= kPendingMax) return reject(id, failure("too many dials at once"));
    const Address remote =
        Address::from_sockaddr(rdma_get_peer_addr(id.get())).with_scope(port_.interface_index);
    ConnectReply answer = accept_handler_.on_request(private_data->body, remote);
    assert(!answer.bytes.empty() && answer.bytes.size() <= kRequestBytesMax);
    if (!answer.accepted)
      return reject(id, PrivateData{PrivateData::Kind::kRefuse, 0, answer.bytes}.encode());

    std::list<PendingLink> added;
    PendingLink& pending = added.emplace_front(*this);
    pending.dial = std::move(event);
    pending.id = id;
    pending.answer = std::move(answer.bytes);
    pending.remote = remote;
    verbs_worker_.route(id.get(), pending);
    pending.builder.emplace(verbs_worker_, port_, id, [this, &pending](auto link) {
      take(pending, [&] { return link ? accept(pending, std::move(*link)) : link.error(); });
    });
    pending_.splice(pending_.begin(), added);
    pending.place = pending_.begin();
    pending.limit.arm(Clock::now() + kPendingLimit);
  }

  // Runs one step. If it fails, the dialler is told why.
  template <typename Step>
  void take(PendingLink& pending, Step step) {
    const Result<> result = catch_out_of_memory(step);
    if (result) return;
    if_memory_allows([&] {
      reject(pending.id, failure(result.error().message));
      report(result.error(), pending.remote);
    });
    pending.drop();
  }

  Result<> accept(PendingLink& pending, std::unique_ptr<RcLink> made) {
    RcLink& link = *(pending.link = std::move(made));
    const Device& device = *port_.device;
    if (auto carried = device.check_carries(*pending.id); !carried) return carried;
    if (auto set = set_ack_timeout(*pending.id, port_); !set) return set;
    const PrivateData dial = PrivateData::decode(pending.dial.private_data()).value();
    const std::uint8_t mtu = std::min(dial.mtu, static_cast<std::uint8_t>(link.mtu_max()));
    const std::uint8_t window = dial.resting_window != 0 ? link.resting_window() : 0;
    const PrivateData reply{PrivateData::Kind::kAccept,
                            device.probe_key(),
                            pending.answer,
                            mtu,
                            device.probe_address(),
                            window};
    pending.awaits_first_message =
        link.await_first_message([&pending] { pending.note(pending.is_confirmed); });
    return link.start(pending.dial, dial, static_cast<ibv_mtu>(mtu), reply.encode(),
                      [this, &pending](const Result<>& started) {
                        if (started) return pending.note(pending.has_started);
                        take(pending, [&] { return started; });
                      });
  }

  // Sending needs an address handle, which some devices make with a control verb. If this fails,
  // destroying the id rejects the dial with no reason.
  void reject(const std::shared_ptr<rdma_cm_id>& id, const std::vector<std::byte>& private_data) {
    port_.device->control().post([id, private_data] {
      rdma_reject(id.get(), private_data.data(), static_cast<std::uint8_t>(private_data.size()));
    });
  }

  // The AcceptHandler is never told of this failure, and only this host's operator can mend it, so
  // it is logged. But a dial that the peer has given up is no fault.
  void report(const Error& error, const Address& remote) {
    const bool is_news =
        error.code != Errc::kClosed && std::exchange(warned_of_, error.code) != error.code;
    log::write(is_news ? log::Level::kWarning : log::Level::kDebug,
               fmt::format("cannot accept a path over {} from {}: {}", protocol().name,
                           remote.host(), error.message));
  }

  void hand_over(PendingLink& pending) {
    std::unique_ptr<RcLink> link = std::move(pending.link);
    const CmEvent dial = std::move(pending.dial);
    const Address remote = pending.remote;
    verbs_worker_.route(std::exchange(pending.id, nullptr).get(), *link);
    if (pending.early_end) link->on_cm_event(*pending.early_end);
    pending.drop();
    const ByteView request = PrivateData::decode(dial.private_data()).value().body;
    accept_handler_.on_link(request, std::move(link), address_, remote);
  }

  void release() {
    pending_.clear();
    if (id_) close_port();
    port_.device.reset();
  }

  VerbsWorker& verbs_worker_;
  Port port_;
  AcceptHandler& accept_handler_;
  Address address_;
  std::shared_ptr<rdma_cm_id> id_;
  std::shared_future<Result<int>> late_status_;  // Of rdma_listen, if open_port() did not get it.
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
