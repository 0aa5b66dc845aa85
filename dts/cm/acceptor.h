// What comes in at a worker's listen ports: handshakes of new connections, and claims on existing
// ones.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "base/unproven.h"
#include "dts/cm/handshake.h"
#include "dts/cm/listen_ports.h"
#include "dts/cm/path_manager.h"

namespace dts::runtime {

class Acceptor final : public PortHandler {
 public:
  class Host {
   public:
    // Whether the worker can take one more connection.
    virtual bool has_room() const = 0;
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

 private:
  // A handshake lasts for connect_timeout at most. When there are too many, new ones wait in the
  // kernel until the oldest has had kUnprovenWaitMin, and then that one gives way.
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
