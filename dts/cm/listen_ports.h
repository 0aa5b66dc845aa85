// A worker's listening ports, shared among the connections that need them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "dts/cm/shared_listener.h"
#include "dts/cm/worker_resources.h"

namespace dts::runtime {

class ListenPort;

// Handles the connect requests of all of a worker's listen ports. See transport::AcceptHandler.
class PortHandler {
 public:
  virtual transport::ConnectReply on_request(const ListenPort& listen_port, ByteView request) = 0;
  virtual void on_link(ListenPort& listen_port, ByteView request,
                       std::unique_ptr<transport::Link> link, const Address& local,
                       const Address& remote) = 0;
  virtual TimePoint busy_until() const = 0;
  // For a HELLO at a shared port, which another worker could take instead.
  virtual Room room_for(const ListenPort& listen_port, ByteView request) const = 0;

 protected:
  ~PortHandler() = default;
};

// One listening port of one transport. The application's listeners and the connections that peers
// may dial through it share ownership, and the port closes with its last owner. Only the worker's
// thread uses it.
class ListenPort final : public transport::AcceptHandler,
                         public std::enable_shared_from_this<ListenPort> {
 public:
  ListenPort(PortHandler& port_handler, TransportKind kind)
      : port_handler_(port_handler), kind_(kind) {}

  TransportKind kind() const { return kind_; }
  const Address& address() const { return address_; }
  // Null unless other workers may listen here too.
  SharedListener* shared() const { return shared_; }

  // Both are non-zero while the application listens here. Any other port takes a new connection
  // only if the peer's HELLO names such a listener by its token.
  std::uint64_t listener_id = 0;
  std::uint64_t token = 0;

  // Keeps another port open for as long as the application listens here, so that peers can reach
  // this listener through it.
  void keep_alternate(const std::shared_ptr<ListenPort>& listen_port);
  void stop_listening();

 private:
  friend class ListenPorts;

  transport::ConnectReply on_request(ByteView request, const Address& /*from*/) override {
    return port_handler_.on_request(*this, request);
  }
  void on_link(ByteView request, std::unique_ptr<transport::Link> link, const Address& local,
               const Address& remote) override {
    port_handler_.on_link(*this, request, std::move(link), local, remote);
  }

  TimePoint busy_until() const override { return port_handler_.busy_until(); }

  PortHandler& port_handler_;
  TransportKind kind_;
  transport::PathSpec spec_;
  Address address_;
  bool for_application_ = false;
  std::set<std::shared_ptr<ListenPort>> alternates_;
  std::unique_ptr<transport::LinkListener> listener_;
  SharedListener* shared_ = nullptr;  // The same object as `listener_`, if it is one.
};

// While this lives, a shared port gives one session's JOIN and ASK requests to this worker.
class SessionRoute {
 public:
  SessionRoute(std::shared_ptr<ListenPort> listen_port, std::uint64_t session)
      : listen_port_(std::move(listen_port)), session_(session) {
    listen_port_->shared()->add_session(session_);
  }
  SessionRoute(const SessionRoute&) = delete;
  SessionRoute& operator=(const SessionRoute&) = delete;
  ~SessionRoute() { listen_port_->shared()->remove_session(session_); }

  const std::shared_ptr<ListenPort>& listen_port() const { return listen_port_; }

 private:
  std::shared_ptr<ListenPort> listen_port_;
  std::uint64_t session_;
};

// Opens listen ports, or finds an open one that fits, and reopens those whose device or interface
// has gone and returned. It holds only weak references. Each worker owns one, and only the worker's
// thread calls it.
class ListenPorts {
 public:
  ListenPorts(WorkerResources& resources, PortHandler& port_handler)
      : resources_(resources),
        port_handler_(port_handler),
        timer_(resources.reactor(), [this] { revive(); }) {}

  // A port with any number on `address`, whose own port must be 0.
  Result<std::shared_ptr<ListenPort>> share(TransportKind kind, const transport::PathSpec& spec,
                                            const Address& address);
  // A port in the path's configured range. If all of those are taken, this warns and picks a free
  // one.
  Result<std::shared_ptr<ListenPort>> share_for_path(const PathConfig& path,
                                                     const transport::PathSpec& spec,
                                                     const Address& host);
  // For the application's listen(). It reuses a stopped listener's port if connections still hold
  // it, and `shared` is as it was then.
  Result<std::shared_ptr<ListenPort>> open_for_application(const Address& address, bool shared);
  // The listeners of a shared port have one token. If this worker has several, `dialled` is chosen.
  std::shared_ptr<ListenPort> find_listener(std::uint64_t token, const ListenPort& dialled);

 private:
  template <typename Matches>
  std::shared_ptr<ListenPort> find(Matches matches);
  Result<std::shared_ptr<ListenPort>> open(TransportKind kind, const transport::PathSpec& spec,
                                           const Address& address);
  Result<std::shared_ptr<ListenPort>> open_shared(const transport::PathSpec& spec,
                                                  const Address& address);
  void add(const std::shared_ptr<ListenPort>& listen_port, const transport::PathSpec& spec,
           std::unique_ptr<transport::LinkListener> listener);
  bool is_open(ListenPort& listen_port);
  void revive();

  WorkerResources& resources_;
  PortHandler& port_handler_;
  std::vector<std::weak_ptr<ListenPort>> ports_;
  // By path, while its ports are taken: when to try them again.
  std::map<const PathConfig*, TimePoint> ports_taken_until_;
  Timer timer_;
};

}  // namespace dts::runtime
