#include "dts/cm/shared_listener.h"

#include <algorithm>
#include <utility>

namespace dts::runtime {
namespace {

constexpr int kDialsPerTurn = 64;
constexpr Duration kRoomCheckInterval = std::chrono::milliseconds(2);

// Returns a function that makes `timer` run, from any thread, for as long as `reactor` lives.
std::function<void()> remote_trigger(Reactor& reactor, std::weak_ptr<Timer> timer) {
  return [&reactor, timer = std::move(timer)] {
    reactor.post([&reactor, timer] {
      if (const auto alive = timer.lock()) alive->arm(reactor.now());
    });
  };
}

}  // namespace

SharedListener::SharedListener(WorkerResources& resources, SharedPort::Handle port,
                               transport::AcceptHandler& accept_handler,
                               DialRouter::RoomFor room_for)
    : resources_(resources),
      port_(std::move(port)),
      accept_handler_(accept_handler),
      room_for_(std::move(room_for)),
      timer_(std::make_shared<Timer>(resources.reactor(), [this] { answer_some(); })),
      member_(port_->with_router([this](DialRouter& router) -> DialRouter::Member& {
        return router.add_member(remote_trigger(resources_.reactor(), timer_));
      })) {}

SharedListener::~SharedListener() {
  port_->with_router([this](DialRouter& router) { router.remove_member(member_); });
}

std::uint64_t SharedListener::start_listening() {
  return port_->with_router([this](DialRouter& router) { return router.start_listening(member_); });
}

void SharedListener::stop_listening() {
  port_->with_router([this](DialRouter& router) { router.stop_listening(member_); });
}

void SharedListener::add_session(std::uint64_t session) {
  port_->with_router([&](DialRouter& router) { router.add_session(session, member_); });
}

void SharedListener::remove_session(std::uint64_t session) {
  port_->with_router([&](DialRouter& router) { router.remove_session(session); });
}

std::uint16_t SharedListener::open_alternate(const transport::PathSpec& spec, const Address& host) {
  for (const Alternate& known : alternates_) {
    if (known.spec == spec && known.address.with_port(0) == host) return known.address.port();
  }
  const auto number = port_->open_alternate(spec, host);
  if (!number) return 0;
  alternates_.push_back({spec, host.with_port(*number)});
  return *number;
}

// The port wakes this worker again only after take() has found nothing. So the timer stays armed
// until then, even if memory runs out.
void SharedListener::answer_some() {
  const TimePoint now = resources_.now();
  timer_->arm(now + Duration(1));  // Behind the timers that the handler arms for `now`.
  for (int count = 0; count < kDialsPerTurn; ++count) {
    const TimePoint room_at = accept_handler_.busy_until();
    if (room_at > now) return timer_->arm(std::min(room_at, now + kRoomCheckInterval));
    auto dial = port_->with_router(
        [this](DialRouter& router) { return router.take(member_, room_for_, Clock::now()); });
    if (!dial) return timer_->cancel();
    resources_.tcp().answer(dial->take_socket(), dial->request(), dial->remote(), accept_handler_);
    // The handler is at its limit, and closes its oldest handshake from a timer.
    if (room_at != TimePoint()) return;
  }
}

}  // namespace dts::runtime
