// The connecting side's way to other helpers: its invites, and the peers that it has dialled.
#pragma once

#include <functional>
#include <unordered_map>

#include "frontends/preload/helper/datagram_socket.h"
#include "frontends/preload/helper/services.h"

namespace dts::preload {

// Sends invites, dials each helper that answers, and remembers which servers have no helper.
class Dialler final : private Peer::Owner {
 public:
  // A stream that is looking for its peer.
  class Seeker {
   public:
    virtual void on_answer(const Answer& answer, std::uint16_t port) = 0;
    // Nothing listens at this discovery port of the server's host.
    virtual void on_refusal(std::uint16_t port) = 0;
    virtual void on_frame(Peer& peer, const Frame& frame) = 0;
    // The connection to `helper` has come up, or has ended for the reason `failure`.
    virtual void on_peer_change(HelperId helper, std::string_view failure) = 0;

   protected:
    ~Seeker() = default;
  };

  // What is known of one server's address and port.
  struct Server {
    HelperId helper = 0;
    std::string_view why_plain;  // Empty unless it was last found to have no helper for us.
    bool is_silent = false;      // It does not even refuse invites, so only an answer ends that.
    TimePoint checked_at{};
  };

  explicit Dialler(Services& services);

  void add(StreamId id, Seeker& seeker) { seekers_[id] = &seeker; }
  void remove(StreamId id) { seekers_.erase(id); }

  // The reference is good until the next call.
  Server& server(const Address& address);
  // Why a new connection to the server should stay plain without an invite, or else empty.
  std::string_view recall_plain(const Tuple& tuple);
  void invite(StreamId id, const Tuple& tuple, const Address& via);
  // Stores the other addresses of a host that has answered directly, among the known hosts.
  void remember_host(const Tuple& tuple, const Answer& answer);
  // Dials the helper that has answered at `via`, unless that has been done.
  void dial(const Answer& answer, const Address& via);
  // Null unless it is connected.
  Peer* find_peer(HelperId helper);

  // Call it now and then.
  void close_idle_peers();

 private:
  void on_connected(Peer& peer) override;
  void on_frame(Peer& peer, const Frame& frame) override;
  void on_closed(Peer& peer, const Error& why) override;
  void announce(HelperId helper, std::string_view failure);
  void receive();
  Seeker* find_seeker(StreamId id) const;

  Services& services_;
  Task task_;
  DatagramSocket socket_;
  std::unordered_map<StreamId, Seeker*> seekers_;
  std::unordered_map<std::uint64_t, Server> servers_;  // By a hash of the address.
  std::unordered_map<HelperId, Peer*> peers_;
  // Those that are being dialled and have listed no alternates, with the port that is dialled.
  std::unordered_map<HelperId, Tuple> to_remember_;
};

}  // namespace dts::preload
