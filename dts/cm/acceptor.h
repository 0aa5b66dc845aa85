// Handles the connect requests that arrive at a worker's listen ports.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "base/unproven.h"
#include "dts/cm/handshake.h"
#include "dts/cm/listen_ports.h"
#include "dts/cm/path_manager.h"

namespace dts::runtime {

// Runs the follower's handshake for each HELLO, and passes each JOIN or ASK to the PathManager of
// the session that it names. Each worker owns one, and only the worker's thread calls it.
class Acceptor final : public PortHandler {
 public:
  // What the acceptor needs from the worker.
  class Host {
   public:
    // How many more connections the worker can take.
    virtual std::size_t room() const = 0;
    // Makes a connection from a finished handshake. `link` is as in Handshake::Done.
    virtual void admit(std::uint64_t listener, SessionParams params,
                       std::unique_ptr<transport::Link> link) = 0;
    // Null if no live connection has this session id.
    virtual PathManager* find_session(std::uint64_t session) const = 0;

   protected:
    ~Host() = default;
  };

  Acceptor(WorkerResources& resources, ListenPorts& listen_ports, Host& host);

  transport::ConnectReply on_request(const ListenPort& listen_port, ByteView request) override;
  void on_link(ListenPort& listen_port, ByteView request, std::unique_ptr<transport::Link> link,
               const Address& local, const Address& remote) override;
  TimePoint busy_until() const override;
  Room room_for(const ListenPort& listen_port, ByteView request) const override;

 private:
  // A handshake lasts for connect_timeout at most. When too many are pending, new dials wait in the
  // kernel until the oldest handshake has had kUnprovenWaitMin. That handshake is then dropped.
  struct PendingHandshake;
  using Share = UnprovenSocket<PendingHandshake, 4>;
  struct PendingHandshake {
    Share share;
    std::unique_ptr<Handshake> handshake;
    TimePoint began_at;
  };

  std::shared_ptr<ListenPort> listener_for(const ListenPort& listen_port, ByteView request) const;
  void log_refusal(const Address& peer, const Error& why);
  void sweep();

  WorkerResources& resources_;
  ListenPorts& listen_ports_;
  Host& host_;
  std::list<PendingHandshake> pending_;  // Oldest first.
  TimePoint warned_at_{};
  Timer timer_;
};

}  // namespace dts::runtime
