#include "dts/cm/shared_port.h"

#include <poll.h>

#include <algorithm>
#include <list>
#include <utility>

#include "base/fork.h"
#include "base/thread.h"
#include "dts/cm/backoff.h"
#include "dts/cm/connector.h"

namespace dts::runtime {
namespace {

constexpr Duration kReviewInterval = std::chrono::milliseconds(10);

// The lock is held while a port opens or closes, so that a listen() that races with either one
// never finds the address taken.
struct PortTable {
  ProcessTag process;
  std::mutex mutex;
  std::list<SharedPort> ports;
};

// Never destroyed, because workers may outlive main(). A forked child has neither the sockets nor
// the threads of its parent's ports, and may find the lock held, so it makes a table of its own.
PortTable& port_table() {
  static PortTable* table = nullptr;
  const auto lock = lock_process();
  if (table == nullptr || table->process.is_inherited()) {
    table = new PortTable;
    table->process.claim();
  }
  return *table;
}

}  // namespace

Result<SharedPort::Handle> SharedPort::open(const transport::PathSpec& spec,
                                            const Address& address) {
  PortTable& table = port_table();
  const std::lock_guard lock(table.mutex);
  auto port = std::ranges::find_if(
      table.ports, [&](const SharedPort& each) { return each.is_at(spec, address); });
  if (port == table.ports.end()) {
    auto reactor = Reactor::create(Reactor::InChild::kClose);
    if (!reactor) return reactor.error();
    std::list<SharedPort> opened;
    port = opened.emplace(opened.end(), std::move(*reactor), spec, address);
    if (const auto started = port->start(); !started) return started.error();
    table.ports.splice(table.ports.end(), opened);
  }
  ++port->handles_;
  return Handle(&*port);
}

void SharedPort::Release::operator()(SharedPort* port) const noexcept {
  PortTable& table = port_table();
  const std::lock_guard lock(table.mutex);
  if (--port->handles_ != 0) return;
  table.ports.remove_if([port](const SharedPort& each) { return &each == port; });
}

SharedPort::SharedPort(std::unique_ptr<Reactor> reactor, transport::PathSpec spec,
                       const Address& address)
    : spec_(std::move(spec)),
      asked_(address),
      reactor_(std::move(reactor)),
      tcp_(*reactor_),
      review_timer_(*reactor_, [this] { review(); }),
      revive_timer_(*reactor_, [this] { revive(); }) {}

SharedPort::~SharedPort() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  reactor_->wake();
  thread_.join();
}

Result<> SharedPort::start() {
  auto bound = add_socket(spec_, asked_);
  if (!bound) {
    Error error = bound.error();
    if (error.code == Errc::kSystem) {
      error.message +=
          "; to share a port, its listeners must all be in one process, give the "
          "same address, and set `shared`";
    }
    return error;
  }
  address_ = *bound;
  auto thread = start_thread("dts-port", [this] { run(); });
  if (!thread) return thread.error();
  thread_ = std::move(*thread);
  return {};
}

// The two addresses differ where the IPv6 wildcard has fallen back to IPv4. `spec` names the
// interface of a link-local address, whose index may have changed.
bool SharedPort::is_at(const transport::PathSpec& spec, const Address& address) const {
  return spec == spec_ && address.port() == address_.port() &&
         (address.same_host(address_) || address.same_host(asked_));
}

Result<std::uint16_t> SharedPort::open_alternate(const transport::PathSpec& spec,
                                                 const Address& host) {
  const std::lock_guard lock(sockets_mutex_);
  for (const Socket& socket : sockets_) {
    if (socket.spec == spec && socket.address.with_port(0) == host) return socket.address.port();
  }
  const auto bound = add_socket(spec, host);
  if (!bound) return bound.error();
  reactor_->wake();  // The thread must see the timer that this may have armed.
  return bound->port();
}

Result<Address> SharedPort::add_socket(const transport::PathSpec& spec, const Address& address) {
  auto listener = tcp_.listen(spec, address, *this);
  if (!listener) return listener.error();
  const Address bound = (*listener)->address();
  sockets_.push_back({spec, bound, std::move(*listener)});
  if (!spec.interface.empty()) revive_timer_.arm(std::min(revive_timer_.due(), reactor_->now()));
  return bound;
}

// The wait is outside the reactor, so that the lock is free meanwhile.
void SharedPort::run() {
  pollfd ready{.fd = reactor_->fd(), .events = POLLIN};
  while (true) {
    std::unique_lock lock(sockets_mutex_);
    reactor_->update_now();
    reactor_->run_descriptors(reactor_->now());
    reactor_->run_timers();
    reactor_->arm_fd();
    lock.unlock();
    // Checked after the reactor has run, because that clears the destructor's wake-up.
    if (stopping_) return;
    ::poll(&ready, 1, -1);
  }
}

void SharedPort::review() {
  if (with_router([](DialRouter& router) { return router.review(Clock::now()); })) {
    review_timer_.arm(reactor_->now() + kReviewInterval);
  }
}

// A socket dies with the interface that it is bound to, and peers keep dialling the same port.
void SharedPort::revive() {
  revive_timer_.arm(reactor_->now() + kReviveInterval);
  for (Socket& socket : sockets_) {
    if (socket.listener && socket.listener->alive()) continue;
    socket.listener.reset();
    if (auto listener = tcp_.listen(socket.spec, socket.address, *this)) {
      socket.listener = std::move(*listener);
    }
  }
}

transport::ConnectReply SharedPort::on_request(ByteView request, const Address& /*from*/) {
  const auto reply = with_router([&](DialRouter& router) { return router.refusal_of(request); });
  return reply ? refusal(*reply) : transport::ConnectReply{.forward = true};
}

void SharedPort::on_forward(ByteView request, Fd socket, const Address& remote) {
  ForwardedDial dial(std::move(socket), request, remote);
  review_timer_.arm(std::min(review_timer_.due(), reactor_->now() + kReviewInterval));
  with_router([&](DialRouter& router) { router.add(std::move(dial), Clock::now()); });
}

// The listener asks again every few milliseconds.
TimePoint SharedPort::busy_until() const {
  const std::lock_guard lock(router_mutex_);
  return router_.has_room(Clock::now()) ? TimePoint() : kNever;
}

}  // namespace dts::runtime
