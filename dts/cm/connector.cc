#include "dts/cm/connector.h"

#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "base/out_of_memory.h"

namespace dts::runtime {
namespace {

// Bounds the sockets that one connect can hold.
constexpr std::size_t kNamedMax = 64;

}  // namespace

transport::ConnectReply refusal(Reply reply) { return {false, {static_cast<std::byte>(reply)}}; }

transport::ConnectReply answer_hello(ByteView request) {
  const auto hello = Hello::decode(request);
  if (!hello) return refusal(Reply::kMalformed);
  const auto version = hello->version();
  if (!version) return refusal(Reply::kWrongVersion);
  return {true, {static_cast<std::byte>(Reply::kYes), std::byte{*version}}};
}

Connector::Connector(WorkerResources& resources, ListenPorts& listen_ports, Handshake::Done done,
                     std::function<void()> on_closed)
    : resources_(resources),
      listen_ports_(listen_ports),
      done_(std::move(done)),
      on_closed_(std::move(on_closed)) {
  add_handshake();
}

void Connector::add_handshake() {
  handshakes_
      .emplace_back(resources_, listen_ports_, std::bind_front(&Connector::on_handshake_done, this))
      .on_closed = [this] { on_closed_(); };
  handshake_used_ = false;
}

Result<> Connector::connect(std::span<const Address> addresses) {
  if (addresses.empty() || std::ranges::count(addresses, 0, &Address::port) != 0) {
    return Error{Errc::kInvalidArgument, "connect needs an address with a port"};
  }
  peer_ = addresses.front();
  DialRace::Owner& owner = *this;
  return race_.emplace(resources_, owner, addresses.first(std::min(addresses.size(), kNamedMax)))
      .start();
}

Bytes Connector::hello(const Handshake::Target& target) {
  if (handshake_used_) add_handshake();
  return handshakes_.back().hello(target);
}

void Connector::on_answer(transport::DialResult dialled, const Handshake::Target& target) {
  handshake_used_ = true;
  handshakes_.back().lead(std::move(dialled), target);
}

void Connector::on_handshake_done(Result<SessionParams> params,
                                  std::unique_ptr<transport::Link> link) {
  if (!params) return race_ ? race_->resume(params.error()) : on_all_failed(params.error());
  peer_ = params->peer;
  // Cache the alternates only after a handshake at an address that the application named. A
  // listener leaves the handshake's own address out of its list, so any other list is incomplete.
  if (race_ && params->named.empty()) peer_cache::remember(peer_, params->alternates);
  params->alternates = {};
  finished_ = true;
  done_(std::move(params), std::move(link));
}

void Connector::on_all_failed(const Error& why) {
  finished_ = true;
  // To the application, a peer that hangs up in the handshake has refused.
  const Errc code = why.code == Errc::kClosed ? Errc::kRefused : why.code;
  if (!if_memory_allows([&] { done_(Error{code, why.message}, nullptr); })) {
    done_(out_of_memory(), nullptr);
  }
}

Result<> Connector::adopt(Fd socket, Role role) {
  // A failure is ignored here. The TCP transport makes the same check below, with a better message.
  sockaddr_storage name{};
  socklen_t size = sizeof(name);
  if (::getpeername(socket.get(), reinterpret_cast<sockaddr*>(&name), &size) == 0) {
    peer_ = Address::from_sockaddr(reinterpret_cast<sockaddr*>(&name));
  }
  if (role == Role::kAccepting) {
    return hold_dial(resources_.tcp().accept_over(
        std::move(socket), *this, [this](const Error& error) { on_all_failed(error); }));
  }
  return hold_dial(resources_.tcp().dial_over(
      std::move(socket), hello({peer_}), [this](Result<transport::DialResult> dialled) {
        dialled ? on_answer(std::move(*dialled), {peer_}) : on_all_failed(dialled.error());
      }));
}

Result<> Connector::hold_dial(Result<std::unique_ptr<transport::Dial>> dial) {
  if (!dial) return dial.error();
  dial_ = std::move(*dial);
  return {};
}

transport::ConnectReply Connector::on_request(ByteView request, const Address& /*from*/) {
  return answer_hello(request);
}

void Connector::on_link(ByteView request, std::unique_ptr<transport::Link> link,
                        const Address& local, const Address& remote) {
  handshakes_.back().follow(std::move(link), request, {local, remote}, nullptr, nullptr);
}

}  // namespace dts::runtime
