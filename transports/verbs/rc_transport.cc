// The RoCE and iWARP transports, which differ here only in the devices that they take.
#include <string>
#include <utility>

#include "base/log.h"
#include "transports/connect_request.h"
#include "transports/verbs/connect.h"
#include "transports/verbs/devices.h"
#include "transports/verbs/iwarp.h"
#include "transports/verbs/locate.h"
#include "transports/verbs/roce.h"
#include "transports/verbs/verbs_worker.h"

namespace dts::transport {
namespace {

// Chooses the port for each listener and dial, and leaves the rest to its VerbsWorker.
class RcWorker final : public TransportWorker {
 public:
  RcWorker(Reactor& reactor, verbs::Devices& devices) : verbs_worker_(reactor, devices) {}

  Result<std::unique_ptr<LinkListener>> listen(const PathSpec& spec, const Address& local,
                                               AcceptHandler& accept_handler) override {
    const auto port = verbs::choose_port(verbs_worker_.devices(), spec, local, {});
    if (!port) return port.error();
    return verbs::start_listener(verbs_worker_, *port, local.port(), accept_handler);
  }

  Result<std::unique_ptr<Dial>> dial(const PathSpec& spec, const Address& local,
                                     const Address& remote, ByteView request,
                                     DialCallback callback) override {
    if (auto checked = check_request(request); !checked) return checked.error();
    if (remote.empty() || remote.is_wildcard()) {
      return Error{Errc::kInvalidArgument, "a dial needs the address of one host"};
    }
    const auto port = verbs::choose_port(verbs_worker_.devices(), spec, local, remote);
    if (!port) return port.error();
    return verbs::start_dial(verbs_worker_, *port, remote, spec.traffic_class, request,
                             std::move(callback));
  }

  bool poll() override { return verbs_worker_.groups().poll(); }
  bool prepare_to_sleep() override { return verbs_worker_.groups().prepare_to_sleep(); }

 private:
  verbs::VerbsWorker verbs_worker_;
};

// Owns the devices of one protocol. Its owner and its threads are as for any Transport.
class RcTransport final : public Transport {
 public:
  explicit RcTransport(const verbs::RdmaProtocol& protocol,
                       std::shared_ptr<verbs::Registrations> registrations =
                           std::make_shared<verbs::Registrations>())
      : devices_(protocol, std::move(registrations)) {}

  Result<std::vector<InterfaceAddress>> locate(const PathSpec& spec, const Address& near) override {
    return verbs::locate_addresses(devices_, spec, near);
  }

  std::unique_ptr<TransportWorker> make_worker(Reactor& reactor) override {
    return std::make_unique<RcWorker>(reactor, devices_);
  }

  void attach(Memory& memory) override { devices_.registrations().attach(memory); }
  Result<> detach(Memory& memory) override { return devices_.registrations().detach(memory); }
  void detach_async(Memory& memory, const std::shared_ptr<void>& hold) override {
    devices_.registrations().detach_async(memory, hold);
  }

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
