// The helper's dts connections.
#pragma once

#include <map>
#include <span>

#include "dts/address.h"
#include "frontends/preload/helper/peer.h"

namespace dts::preload {

// Owns the peers, and passes the worker's events to them.
class Peers {
 public:
  using Marks = std::map<ConnectionId, std::uint64_t>;

  Peers(Loop& loop, PinBudget budget) : loop_(loop), budget_(std::move(budget)) {}

  // The port at which other helpers can connect, on every address. It opens at the first call.
  Result<std::uint16_t> listen(Peer::Owner& owner);
  Result<Peer*> dial(std::span<const Address> addresses, Peer::Owner& owner);
  Peer* find(ConnectionId id);

  void on_event(const Event& event);
  // Posts the frames that this turn of the loop has produced.
  void post();
  void maintain();

  bool empty() const { return peers_.empty(); }
  TimePoint active_at() const;
  // As Peer::flush() and has_confirmed(), for all. A peer that has gone has nothing to confirm.
  Marks flush();
  bool have_confirmed(const Marks& marks);
  void close();

 private:
  Loop& loop_;
  PinBudget budget_;
  std::map<ConnectionId, Peer> peers_;
  std::vector<ConnectionId> unposted_;
  Peer::Owner* acceptor_ = nullptr;
  std::uint16_t port_ = 0;
};

}  // namespace dts::preload
