#include "frontends/preload/helper/outgoing.h"

#include <cerrno>

#include "base/log.h"
#include "dts/context/secrets.h"
#include "frontends/preload/helper/known_hosts.h"

namespace dts::preload {
namespace {

using namespace std::chrono_literals;

// How long connect() waits for an unknown server to answer or refuse the invite. One that does
// neither in time is relayed, which is slower than plain TCP but loses nothing.
constexpr Duration kDecisionWait = 2ms;
// A blocking connect waits for the handshake anyway, and the answer takes no longer than that.
constexpr Duration kBlockingDecisionWait = 20ms;

bool is_outage(int error) {
  return error == ENETUNREACH || error == EHOSTUNREACH || error == ENETDOWN;
}

// The invite names the local port, so the socket needs one before it connects.
std::uint16_t take_port(const Fd& socket) {
  const Address bound = local_address(socket);
  if (bound.port() != 0) return bound.port();
  set_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 0);
  return bind_to(socket, bound) == 0 ? local_address(socket).port() : 0;
}

}  // namespace

std::unique_ptr<Outgoing> Outgoing::begin(Services& services, Dialler& dialler,
                                          std::unique_ptr<Caller>& caller,
                                          Caller::Message& message) {
  const control::Request& request = message.request;
  Fd& socket = message.descriptors[0];
  const Address server = to_address(request.address);
  const auto leave_plain = [&](std::string_view reason) {
    services.leave_plain(*caller, std::move(socket), request.descriptor, server, reason);
    return nullptr;
  };
  if (tcp_state(socket) != TCP_CLOSE || !services.setup.is_in_subnets(server)) {
    return leave_plain({});
  }
  if (const auto obstacle = services.find_obstacle(socket); !obstacle.empty()) {
    return leave_plain(obstacle);
  }
  if (request.shared != 0) {
    return leave_plain("the socket was duplicated, inherited or made without libc before connect");
  }
  if (get_option(socket, IPPROTO_TCP, TCP_FASTOPEN_CONNECT) != 0) {
    return leave_plain("the socket uses TCP Fast Open");
  }

  Address source = source_for(server);
  const bool has_route = !source.empty();
  if (!has_route) source = known_hosts::load(server).source;
  if (source.empty()) return leave_plain({});
  if (const Address bound = local_address(socket); !bound.is_wildcard()) source = bound;
  if (const auto reason = dialler.recall_plain({source, server}); !reason.empty()) {
    return leave_plain(reason);
  }
  // For a host that has been reached before, a device that is down is an outage to ride out.
  const std::string& obstacle = services.setup.find_obstacle(source, services.loop.now());
  if (!obstacle.empty() && known_hosts::load(server).alternates.empty()) {
    return leave_plain(obstacle);
  }
  const std::uint16_t port = take_port(socket);
  if (port == 0) return leave_plain("no local port is free");
  return std::make_unique<Outgoing>(services, dialler, std::move(caller), std::move(socket),
                                    Tuple{source.with_port(port), server}, request, has_route);
}

Outgoing::Outgoing(Services& services, Dialler& dialler, std::unique_ptr<Caller> caller, Fd network,
                   const Tuple& tuple, const control::Request& request, bool has_route)
    : services_(services),
      id_(runtime::random_u64()),
      task_(services.loop, [this] { run(); }),
      caller_(std::move(caller)),
      network_(std::move(network)),
      watch_(services.loop.reactor(), [this](std::uint32_t) { task_.schedule(); }),
      tuple_(tuple),
      pid_(caller_->pid()),
      descriptor_(request.descriptor),
      blocking_(request.blocking != 0),
      has_route_(has_route),
      began_(services.loop.now()),
      search_(std::make_unique<Search>(services, dialler, id_, tuple, task_)),
      served_(services, id_, task_) {
  caller_->notify(task_);
  caller_->reply(true);
  task_.schedule();
}

// The server's helper waits for the answer to its offer.
Outgoing::~Outgoing() {
  if (Peer* peer = search_ ? search_->find_offer() : nullptr) {
    peer->send({Frame::Kind::kDetach, id_});
  }
}

void Outgoing::run() {
  if (phase_ == Phase::kInvited) await(control::Ask::kConnecting, Phase::kDeciding);
  if (phase_ == Phase::kDeciding) decide();
  if (phase_ == Phase::kReplacing) await(control::Ask::kCommit, Phase::kConnecting);
  if (phase_ == Phase::kConnecting) finish_connect();
  if (phase_ == Phase::kRelaying) relay();
  if (phase_ == Phase::kOver) return std::exchange(on_end, nullptr)();
  if (search_) search_->run(phase_ == Phase::kRelaying && !search_->is_opening());
  served_.show(search_ ? search_->reason() : "");
}

void Outgoing::await(control::Ask ask, Phase next) {
  const auto message = caller_->receive();
  if (message && message->request.ask == ask) {
    phase_ = next;
    if (ask == control::Ask::kCommit) return caller_.reset();
    error_ = message->request.error == EINPROGRESS ? 0 : message->request.error;
    if (!watch_.start(network_.get(), EPOLLOUT | EPOLLET)) leave_plain(kNoLocalPair);
  } else if (message || caller_->has_hung_up()) {
    phase_ = Phase::kOver;
  }
}

// The helper goes by what the kernel says of the socket, and not by the shim's word. So a program
// gets no connection that its sandbox would have refused.
void Outgoing::decide() {
  const int state = tcp_state(network_);
  const bool is_under_way = (state == TCP_SYN_SENT || is_connected(state)) &&
                            peer_address(network_).with_scope(0) == tuple_.accepting.with_scope(0);
  if (!is_under_way && (has_route_ || !is_outage(error_))) return leave_plain({});
  if (is_under_way && local_address(network_) != tuple_.connecting) {
    return leave_plain("the socket is routed differently from the helper's own");
  }

  const TimePoint deadline =
      began_ + (blocking_ && state == TCP_SYN_SENT ? kBlockingDecisionWait : kDecisionWait);
  const bool is_late = services_.loop.now() >= deadline;
  if (is_late ? search_->seems_to_fail() : search_->has_failed() && is_connected(state)) {
    // Otherwise the server may just not be listening yet.
    if (is_connected(state)) search_->remember_failure();
    return leave_plain(search_->reason());
  }
  if (!is_late && !search_->has_found()) return task_.schedule_by(deadline);

  if (!served_.replace(*caller_, Side::kConnecting, network_, tuple_.connecting,
                       {descriptor_, tuple_.accepting, 0, {}, pid_})) {
    return leave_plain(kNoLocalPair);
  }
  phase_ = Phase::kReplacing;
}

void Outgoing::leave_plain(std::string_view reason) {
  watch_.stop();
  services_.leave_plain(*caller_, std::move(network_), descriptor_, tuple_.accepting, reason);
  phase_ = Phase::kOver;
}

void Outgoing::finish_connect() {
  if (served_.is_connected()) return connected(std::move(network_));
  if (served_.is_closed()) {  // The program has given up.
    disconnect(network_);
    phase_ = Phase::kOver;
    return;
  }
  if (search_->is_opening()) {
    if (const auto result = search_->open_result()) *result == 0 ? connected({}) : fail(*result);
    return;
  }
  const int state = tcp_state(network_);
  if (state == TCP_CLOSE && error_ == 0) {
    // A server may accept, write and reset before the helper has looked.
    if (was_ever_connected(network_)) return connected(std::move(network_));
    error_ = get_option(network_, SOL_SOCKET, SO_ERROR);
  }
  if (is_connected(state)) return connected(std::move(network_));
  if (state == TCP_CLOSE && !is_outage(error_)) return fail(error_);
  if (Peer* peer = search_->find_detour()) {
    // The socket stays bound, so that no other connection gets the same addresses.
    watch_.stop();
    disconnect(network_);
    bind_to(network_, local_address(network_).with_port(tuple_.connecting.port()));
    return search_->open(*peer);
  }
  if (state != TCP_CLOSE) return;
  const TimePoint deadline = began_ + services_.setup.context()->config.connect_timeout;
  if (services_.loop.now() >= deadline || known_hosts::load(tuple_.accepting).alternates.empty()) {
    return fail(error_);
  }
  task_.schedule_by(deadline);
}

void Outgoing::connected(Fd network) {
  watch_.stop();
  if (!served_.complete()) {
    log::info("{}: reset: the program's socket has stopped connecting",
              tuple_.accepting.to_string());
    if (network) disconnect(network);
    phase_ = Phase::kOver;
    return;
  }
  served_.start_relay(std::move(network));
  phase_ = Phase::kRelaying;
}

void Outgoing::fail(int error) {
  served_.refuse(error);
  phase_ = Phase::kOver;
}

void Outgoing::relay() {
  Relay& relay = *served_.relay();
  // A stream that was opened over dts has no network socket to report that it has failed.
  if (relay.has_ended() || (search_ && search_->open_result().value_or(0) != 0)) {
    phase_ = Phase::kOver;
  } else if (Peer* peer = search_ ? search_->find_offer() : nullptr) {
    search_.reset();
    relay.accept_offer(*peer);
  }
}

}  // namespace dts::preload
