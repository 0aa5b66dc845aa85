#include "frontends/preload/helper/incoming.h"

namespace dts::preload {

Incoming::Incoming(Services& services, StreamId id, bool is_stand_in, FindPeer find_peer)
    : id_(id),
      is_stand_in_(is_stand_in),
      find_peer_(std::move(find_peer)),
      task_(services.loop,
            [this] {
              if (!run()) std::exchange(on_end, nullptr)();
            }),
      served_(services, id, task_) {}

// The client of a stand-in has no network socket to tell it that nobody will serve the stream.
Incoming::~Incoming() {
  Peer* peer = is_stand_in_ && offered_to_ == ConnectionId() ? find_peer_() : nullptr;
  if (peer != nullptr) peer->send({Frame::Kind::kReset, id_});
}

bool Incoming::begin(std::unique_ptr<Caller>& caller, Fd& accepted, const Tuple& tuple,
                     int descriptor) {
  if (!served_.replace(*caller, Side::kAccepting, accepted, tuple.accepting,
                       {descriptor, tuple.connecting, 0, {}, caller->pid()})) {
    return false;
  }
  if (!is_stand_in_) network_ = std::move(accepted);
  caller_ = std::move(caller);
  caller_->notify(task_);
  task_.schedule();
  return true;
}

bool Incoming::run() {
  if (caller_) {
    const auto message = caller_->receive();
    if (!message) return !caller_->has_hung_up();
    if (message->request.ask != control::Ask::kCommit) return false;
    caller_.reset();
    served_.start_relay(std::move(network_));
  }
  Relay& relay = *served_.relay();
  if (relay.has_ended()) return false;
  if (relay.peer() == nullptr && !relay.has_started()) {
    Peer* peer = find_peer_();
    if (peer != nullptr && std::exchange(offered_to_, peer->id()) != peer->id()) relay.offer(*peer);
    if (is_stand_in_ && relay.peer() == nullptr) return false;
  }
  served_.show(relay.peer() != nullptr         ? "moving to dts"
               : offered_to_ == ConnectionId() ? "the peer's helper has not connected"
                                               : "the peer's helper has left the connection");
  return true;
}

}  // namespace dts::preload
