// The RoCE and iWARP transports, which differ here only in the devices that they take.
#include <string>
#include <utility>

#include "base/log.h"
#include "transports/ticket.h"
#include "transports/verbs/connect.h"
#include "transports/verbs/devices.h"
#include "transports/verbs/hub.h"
#include "transports/verbs/iwarp.h"
#include "transports/verbs/locate.h"
#include "transports/verbs/roce.h"

namespace dts::transport {
namespace {

class RcDriver final : public Driver {
 public:
  RcDriver(Reactor& reactor, verbs::Devices& devices) : hub_(reactor, devices) {}

  Result<std::unique_ptr<Listener>> listen(const PathSpec& spec, const Address& local,
                                           Gate& gate) override {
    const auto port = verbs::choose_port(hub_.devices(), spec, local, {});
    if (!port) return port.error();
    return verbs::start_listener(hub_, *port, local.port(), gate);
  }

  Result<std::unique_ptr<Dial>> dial(const PathSpec& spec, const Address& local,
                                     const Address& remote, ByteView ticket,
                                     DialCallback callback) override {
    if (auto checked = check_ticket(ticket); !checked) return checked.error();
    if (remote.empty() || remote.is_wildcard()) {
      return Error{Errc::kInvalidArgument, "a dial needs the address of one host"};
    }
    const auto port = verbs::choose_port(hub_.devices(), spec, local, remote);
    if (!port) return port.error();
    return verbs::start_dial(hub_, *port, remote, spec.traffic_class, ticket, std::move(callback));
  }

  bool poll() override { return hub_.poll(); }
  bool prepare_to_sleep() override { return hub_.prepare_to_sleep(); }

 private:
  verbs::Hub hub_;
};

class RcTransport final : public Transport {
 public:
  explicit RcTransport(const verbs::Dialect& dialect,
                       std::shared_ptr<verbs::Registrations> registrations =
                           std::make_shared<verbs::Registrations>())
      : devices_(dialect, std::move(registrations)) {}

  Result<std::vector<InterfaceAddress>> locate(const PathSpec& spec, const Address& near) override {
    return verbs::locate_addresses(devices_, spec, near);
  }

  std::unique_ptr<Driver> make_driver(Reactor& reactor) override {
    return std::make_unique<RcDriver>(reactor, devices_);
  }

  void attach(Memory& memory) override { devices_.registrations().attach(memory); }
  Result<> detach(Memory& memory) override { return devices_.registrations().detach(memory); }

 private:
  verbs::Devices devices_;
};

}  // namespace

std::unique_ptr<Transport> make_roce_transport() {
  return std::make_unique<RcTransport>(verbs::kRoce);
}

std::unique_ptr<Transport> make_iwarp_transport() {
  return std::make_unique<RcTransport>(verbs::kIwarp);
}

VerbsTransports make_verbs_transports() {
  const auto registrations = std::make_shared<verbs::Registrations>();
  return {std::make_unique<RcTransport>(verbs::kRoce, registrations),
          std::make_unique<RcTransport>(verbs::kIwarp, registrations)};
}

}  // namespace dts::transport
