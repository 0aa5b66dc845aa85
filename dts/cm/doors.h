// A worker's listening ports, shared among the connections that need them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "dts/cm/site.h"

namespace dts::runtime {

class Door;

// Decides on what comes through any door.
class Porter {
 public:
  virtual transport::Answer on_ticket(const Door& door, ByteView ticket) = 0;
  virtual void on_path(Door& door, ByteView ticket, std::unique_ptr<transport::Path> path,
                       const Address& local, const Address& remote) = 0;
  virtual TimePoint busy_until() const = 0;

 protected:
  ~Porter() = default;
};

// Open while anything holds it.
class Door final : public transport::Gate, public std::enable_shared_from_this<Door> {
 public:
  Door(Porter& porter, TransportKind kind) : porter_(porter), kind_(kind) {}

  TransportKind kind() const { return kind_; }
  const Address& address() const { return address_; }

  // Set while the application listens here. Another door takes a new connection only for a peer
  // that names such a listener by its token.
  std::uint64_t listener_id = 0;
  std::uint64_t token = 0;

  // Keeps a door open at which this listener can be met too, for as long as it listens.
  void keep_alternate(const std::shared_ptr<Door>& door);
  void stop_listening() {
    listener_id = token = 0;
    alternates_.clear();
  }

 private:
  friend class Doors;

  transport::Answer on_ticket(ByteView ticket, const Address& /*from*/) override {
    return porter_.on_ticket(*this, ticket);
  }
  void on_path(ByteView ticket, std::unique_ptr<transport::Path> path, const Address& local,
               const Address& remote) override {
    porter_.on_path(*this, ticket, std::move(path), local, remote);
  }

  TimePoint busy_until() const override { return porter_.busy_until(); }

  Porter& porter_;
  TransportKind kind_;
  transport::PathSpec spec_;
  Address address_;
  bool for_application_ = false;
  std::set<std::shared_ptr<Door>> alternates_;
  std::unique_ptr<transport::Listener> listener_;
};

class Doors {
 public:
  Doors(Site& site, Porter& porter)
      : site_(site), porter_(porter), timer_(site.reactor(), [this] { revive(); }) {}

  // At any port of `address`, which has none.
  Result<std::shared_ptr<Door>> share(TransportKind kind, const transport::PathSpec& spec,
                                      const Address& address);
  // At one of the path's ports. If all are taken, it warns and picks a free one.
  Result<std::shared_ptr<Door>> share_for_path(const PathConfig& path,
                                               const transport::PathSpec& spec,
                                               const Address& host);
  // For the application's listen(). It takes back a port that only connections still hold.
  Result<std::shared_ptr<Door>> open_for_application(const Address& address);
  std::shared_ptr<Door> find_listener(std::uint64_t token);

 private:
  template <typename Matches>
  std::shared_ptr<Door> find(Matches matches);
  Result<std::shared_ptr<Door>> open(TransportKind kind, const transport::PathSpec& spec,
                                     const Address& address);
  bool is_open(Door& door);
  void revive();

  Site& site_;
  Porter& porter_;
  std::vector<std::weak_ptr<Door>> doors_;
  // By path, while its ports are taken: when to try them again.
  std::map<const PathConfig*, TimePoint> ports_taken_until_;
  Timer timer_;
};

}  // namespace dts::runtime
