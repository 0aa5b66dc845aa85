#include "transports/verbs/verbs_worker.h"

#include <sys/epoll.h>

#include <algorithm>
#include <vector>

#include "base/log.h"

namespace dts::transport::verbs {
namespace {

// Handled in one turn of the reactor.
constexpr int kCmEventsMax = 16;
// Connect threads for each host, so that a silent host cannot use up the threads of the others.
constexpr long kConnectsMax = 256;

}  // namespace

Error CmEvent::failure(const Port& port) const {
  const std::string name = port.device->port_name(port.number);
  switch (type) {
    case RDMA_CM_EVENT_DISCONNECTED:
      return {Errc::kClosed, "the peer closed its queue pair"};
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return {Errc::kPathFailed, fmt::format("device {} was removed", port.device->name())};
    case RDMA_CM_EVENT_ADDR_CHANGE:
      return {Errc::kPathFailed, fmt::format("the link address of port {} has changed", name)};
    default:
      break;
  }
  const bool unreachable = type == RDMA_CM_EVENT_ADDR_ERROR || type == RDMA_CM_EVENT_ROUTE_ERROR ||
                           type == RDMA_CM_EVENT_UNREACHABLE;
  const std::string what = fmt::format(
      "{} from port {} ({})", unreachable ? "the peer cannot be reached" : "the connection failed",
      name, rdma_event_str(type));
  return {unreachable ? Errc::kUnreachable : Errc::kPathFailed,
          status < 0 ? error_from_errno(what, -status).message
                     : fmt::format("{}: status {}", what, status)};
}

VerbsWorker::VerbsWorker(Reactor& reactor, Devices& devices)
    : reactor_(reactor),
      devices_(devices),
      worker_queue_(std::make_shared<WorkerQueue>(reactor)),
      groups_(reactor, worker_queue_),
      channel_watch_(reactor, [this](auto) { on_cm_readable(); }) {
  devices_.subscribe(this, [this](const DeviceEvent& event) {
    worker_queue_->post([this, event] { on_device_event(event); });
  });
}

VerbsWorker::~VerbsWorker() {
  devices_.unsubscribe(this);
  worker_queue_->close();
}

Result<CmId> VerbsWorker::create_id() {
  if (!channel_) {
    const auto channel = create_cm_channel();
    if (!channel) return channel.error();
    if (auto started = channel_watch_.start((*channel)->fd, EPOLLIN); !started) {
      return started.error();
    }
    channel_ = *channel;
  }
  return create_cm_id(channel_);
}

Result<std::shared_ptr<void>> VerbsWorker::permit_connect(const Address& remote) {
  std::erase_if(permits_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<void>& shared = permits_[remote.host()];
  if (shared.use_count() >= kConnectsMax) {
    return Error{Errc::kExhausted,
                 fmt::format("{} dials to {} are under way already", kConnectsMax, remote.host())};
  }
  std::shared_ptr<void> permit = shared.lock();
  if (!permit) shared = permit = std::make_shared<char>();
  return permit;
}

std::optional<CmEvent> VerbsWorker::read_cm_event(rdma_cm_id*& owner_id) {
  rdma_cm_event* raw = nullptr;
  if (rdma_get_cm_event(channel_.get(), &raw) != 0) return std::nullopt;
  const rdma_conn_param& peer = raw->param.conn;
  CmEvent event{.type = raw->event,
                .status = raw->status,
                .reads_in_max = peer.responder_resources,
                .reads_out_max = peer.initiator_depth};
  if (const auto* data = static_cast<const std::byte*>(peer.private_data)) {
    event.private_size = peer.private_data_len;
    std::copy_n(data, event.private_size, event.private_bytes.begin());
  }
  owner_id = raw->id;
  if (raw->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    event.request = CmId(raw->id, {channel_});
    owner_id = raw->listen_id;
  }
  rdma_ack_cm_event(raw);
  return event;
}

void VerbsWorker::on_cm_readable() {
  for (int i = 0; i < kCmEventsMax; ++i) {
    rdma_cm_id* owner_id = nullptr;
    std::optional<CmEvent> event = read_cm_event(owner_id);
    if (!event) return;
    if (CmClient* client = client_of(owner_id)) client->on_cm_event(*event);
    if (event->request) devices_.discard(std::move(event->request));
  }
}

void VerbsWorker::on_device_event(const DeviceEvent& event) {
  if (event.kind == DeviceEvent::Kind::kQueueBroken) {
    return groups_.mark_broken(event.cq, event.cause);
  }
  // The ids are copied first, because a client may destroy other clients.
  std::vector<rdma_cm_id*> ids;
  if (event.kind == DeviceEvent::Kind::kPairBroken) {
    ids.push_back(event.id);
  } else {
    for (const auto& [id, client] : clients_) ids.push_back(id);
  }
  for (rdma_cm_id* id : ids) {
    if (CmClient* client = client_of(id)) client->on_device_event(event);
  }
}

CmClient* VerbsWorker::client_of(rdma_cm_id* id) const {
  const auto found = clients_.find(id);
  return found != clients_.end() ? found->second : nullptr;
}

}  // namespace dts::transport::verbs
