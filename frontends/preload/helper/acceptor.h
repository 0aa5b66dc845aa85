// The accepting side of the helper.
#pragma once

#include <map>
#include <unordered_map>

#include "frontends/preload/helper/incoming.h"
#include "frontends/preload/helper/listeners.h"
#include "frontends/preload/helper/stand_in.h"

namespace dts::preload {

// Answers invites, and serves each accepted connection that it has had an invite for. Every other
// connection stays the program's own, so a client without dts is never relayed.
class Acceptor final : private Peer::Owner {
 public:
  explicit Acceptor(Services& services);

  void on_listen(Caller& caller, Caller::Message& message);
  void on_accept(std::unique_ptr<Caller>& caller, Caller::Message& message);

  // Call it a few times a second.
  void maintain();
  bool has_streams() const { return !incoming_.empty(); }
  Delivery delivery() const;

 private:
  struct Expected {
    Invite invite;
    TimePoint expires;
    std::unique_ptr<StandIn> stand_in;
  };

  void on_connected(Peer& /*peer*/) override {}
  void on_frame(Peer& peer, const Frame& frame) override;
  void on_closed(Peer& peer, const Error& why) override;

  void on_datagram(DatagramSocket& socket, const DatagramSocket::Datagram& datagram);
  Answer::Status judge(const Invite& invite);
  void expect(const Invite& invite);
  void open(Peer& peer, const Invite& invite);
  // Returns why the socket stays plain, or else empty.
  std::string_view serve(std::unique_ptr<Caller>& caller, Caller::Message& message,
                         const Tuple& tuple);
  Peer* find_peer(HelperId helper) const;

  Services& services_;
  Listeners listeners_;
  std::unordered_map<HelperId, Peer*> peers_;
  // By the tuple of the connection that the program will accept.
  std::unordered_map<std::string, Expected> expected_;
  std::unordered_map<StreamId, Incoming> incoming_;
  std::vector<Address> alternates_;
  TimePoint alternates_expire_{};
};

}  // namespace dts::preload
