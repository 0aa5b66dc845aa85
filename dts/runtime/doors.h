// A worker's listening ports, shared among the connections that need them.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "dts/runtime/site.h"

namespace dts::runtime {

class Door;

// Decides on what comes through any door.
class Porter {
 public:
  virtual transport::Answer on_ticket(const Door& door, ByteView ticket) = 0;
  virtual void on_path(Door& door, ByteView ticket, std::unique_ptr<transport::Path> path,
                       const Address& local, const Address& remote) = 0;

 protected:
  ~Porter() = default;
};

// Open while anything holds it.
class Door final : public transport::Gate, public std::enable_shared_from_this<Door> {
 public:
  Door(Porter& porter, TransportKind kind) : porter_(porter), kind_(kind) {}

  TransportKind kind() const { return kind_; }
  const Address& address() const { return address_; }

  // Only a door that the application listens at takes new connections.
  std::uint64_t listener_id = 0;

 private:
  friend class Doors;

  transport::Answer on_ticket(ByteView ticket, const Address& /*from*/) override {
    return porter_.on_ticket(*this, ticket);
  }
  void on_path(ByteView ticket, std::unique_ptr<transport::Path> path, const Address& local,
               const Address& remote) override {
    porter_.on_path(*this, ticket, std::move(path), local, remote);
  }

  Porter& porter_;
  TransportKind kind_;
  transport::PathSpec spec_;
  Address address_;
  bool for_application_ = false;
  std::unique_ptr<transport::Listener> listener_;
};

class Doors {
 public:
  Doors(Site& site, Porter& porter)
      : site_(site), porter_(porter), timer_(site.reactor(), [this] { revive(); }) {}

  // For paths and for ASK. With port 0, any such door at that host will do.
  Result<std::shared_ptr<Door>> share(TransportKind kind, const transport::PathSpec& spec,
                                      const Address& address);
  // For the application's listen(). It takes back a port that only connections still hold.
  Result<std::shared_ptr<Door>> open_for_application(const Address& address);

 private:
  template <typename Matches>
  std::shared_ptr<Door> find(Matches matches);
  Result<std::shared_ptr<Door>> open(TransportKind kind, const transport::PathSpec& spec,
                                     const Address& address);
  void revive();

  Site& site_;
  Porter& porter_;
  std::vector<std::weak_ptr<Door>> doors_;
  Timer timer_;
};

}  // namespace dts::runtime
