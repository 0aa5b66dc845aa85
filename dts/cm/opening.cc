#include "dts/cm/opening.h"

#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "base/out_of_memory.h"

namespace dts::runtime {
namespace {

// Bounds the sockets that one connect can hold.
constexpr std::size_t kNamedMax = 64;

}  // namespace

transport::Answer refusal(Reply reply) { return {false, {static_cast<std::byte>(reply)}}; }

transport::Answer answer_hello(ByteView ticket) {
  const auto hello = Hello::decode(ticket);
  if (!hello) return refusal(Reply::kMalformed);
  const auto version = hello->version();
  if (!version) return refusal(Reply::kWrongVersion);
  return {true, {static_cast<std::byte>(Reply::kYes), std::byte{*version}}};
}

Opening::Opening(Site& site, Doors& doors, Meeting::Done done, std::function<void()> on_over)
    : site_(site), doors_(doors), done_(std::move(done)), on_over_(std::move(on_over)) {
  add_meeting();
}

void Opening::add_meeting() {
  meetings_.emplace_back(site_, doors_, std::bind_front(&Opening::on_met, this)).on_over = [this] {
    on_over_();
  };
  meeting_used_ = false;
}

Result<> Opening::connect(std::span<const Address> addresses) {
  if (addresses.empty() || std::ranges::count(addresses, 0, &Address::port) != 0) {
    return Error{Errc::kInvalidArgument, "connect needs an address with a port"};
  }
  peer_ = addresses.front();
  DialRace::Owner& owner = *this;
  return race_.emplace(site_, owner, addresses.first(std::min(addresses.size(), kNamedMax)))
      .start();
}

Bytes Opening::hello(const Meeting::Target& target) {
  if (meeting_used_) add_meeting();
  return meetings_.back().hello(target);
}

void Opening::on_answer(transport::Dialled dialled, const Meeting::Target& target) {
  meeting_used_ = true;
  meetings_.back().lead(std::move(dialled), target);
}

void Opening::on_met(Result<Agreement> agreement, std::unique_ptr<transport::Path> link) {
  if (!agreement)
    return race_ ? race_->resume(agreement.error()) : on_all_failed(agreement.error());
  peer_ = agreement->peer;
  // Only what was learned at a named address is complete: a listener does not list the address
  // where it is met among its alternates.
  if (race_ && agreement->named.empty()) peer_cache::remember(peer_, agreement->alternates);
  agreement->alternates = {};
  finished_ = true;
  done_(std::move(agreement), std::move(link));
}

void Opening::on_all_failed(const Error& why) {
  finished_ = true;
  // To the application, a peer that hangs up in the handshake has refused.
  const Errc code = why.code == Errc::kClosed ? Errc::kRefused : why.code;
  if (!if_memory_allows([&] { done_(Error{code, why.message}, nullptr); })) {
    done_(out_of_memory(), nullptr);
  }
}

Result<> Opening::adopt(Fd socket, Role role) {
  // If this fails, so does the driver's own check, with a better message.
  sockaddr_storage name{};
  socklen_t size = sizeof(name);
  if (::getpeername(socket.get(), reinterpret_cast<sockaddr*>(&name), &size) == 0) {
    peer_ = Address::from_sockaddr(reinterpret_cast<sockaddr*>(&name));
  }
  if (role == Role::kAccepting) {
    return keep(site_.tcp().accept_over(std::move(socket), *this,
                                        [this](const Error& error) { on_all_failed(error); }));
  }
  return keep(site_.tcp().dial_over(
      std::move(socket), hello({peer_}), [this](Result<transport::Dialled> dialled) {
        dialled ? on_answer(std::move(*dialled), {peer_}) : on_all_failed(dialled.error());
      }));
}

Result<> Opening::keep(Result<std::unique_ptr<transport::Dial>> dial) {
  if (!dial) return dial.error();
  dial_ = std::move(*dial);
  return {};
}

transport::Answer Opening::on_ticket(ByteView ticket, const Address& /*from*/) {
  return answer_hello(ticket);
}

void Opening::on_path(ByteView ticket, std::unique_ptr<transport::Path> path, const Address& local,
                      const Address& remote) {
  meetings_.back().follow(std::move(path), ticket, {local, remote}, nullptr, nullptr);
}

}  // namespace dts::runtime
