// The simulator's RDMA path as a transport, between two workers of one thread. Packets take no
// time.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "tests/sim/network.h"
#include "transports/transport.h"

namespace dts::bench {

struct Fabric {
  sim::Network network{/*seed=*/1, {{.flavour = sim::Flavour::kRdma, .jitter = {}}}};
  transport::Gate* gate = nullptr;
  Address address = Address::parse("127.0.0.1:1").value();
};

class SimulatedTransport final : public transport::Transport {
 public:
  SimulatedTransport(Fabric& fabric, sim::Side side) : fabric_(fabric), side_(side) {}

  Result<std::vector<InterfaceAddress>> locate(const transport::PathSpec& /*spec*/,
                                               const Address& /*near*/) override {
    return std::vector<InterfaceAddress>{{"simulated", fabric_.address.with_port(0)}};
  }
  std::unique_ptr<transport::Driver> make_driver(Reactor& /*reactor*/) override {
    return std::make_unique<Driver>(fabric_, side_);
  }

 private:
  struct Listener final : transport::Listener {
    explicit Listener(const Address& at) : where(at) {}
    Address address() const override { return where; }
    Address where;
  };

  class Driver final : public transport::Driver {
   public:
    Driver(Fabric& fabric, sim::Side side) : fabric_(fabric), side_(side) {}

    Result<std::unique_ptr<transport::Listener>> listen(const transport::PathSpec& /*spec*/,
                                                        const Address& /*local*/,
                                                        transport::Gate& gate) override {
      fabric_.gate = &gate;
      return std::unique_ptr<transport::Listener>(std::make_unique<Listener>(fabric_.address));
    }
    Result<std::unique_ptr<transport::Dial>> dial(const transport::PathSpec& /*spec*/,
                                                  const Address& /*local*/,
                                                  const Address& /*remote*/, ByteView ticket,
                                                  transport::DialCallback callback) override {
      ticket_.assign(ticket.begin(), ticket.end());
      callback_ = std::move(callback);
      return std::make_unique<transport::Dial>();
    }
    bool poll() override {
      if (callback_) connect();
      sim::Network& network = fabric_.network;
      while (network.next_arrival() != kNever) network.advance_to(network.next_arrival());
      network.poll(side_);
      return true;
    }

   private:
    void connect() {
      const Address& at = fabric_.address;
      transport::Answer answer = fabric_.gate->on_ticket(ticket_, at);
      auto [own, other] = fabric_.network.connect(0);
      fabric_.gate->on_path(ticket_, std::move(other), at, at);
      std::exchange(callback_, {})(transport::Dialled{std::move(answer.bytes), std::move(own), at});
    }

    Fabric& fabric_;
    sim::Side side_;
    std::vector<std::byte> ticket_;
    transport::DialCallback callback_;
  };

  Fabric& fabric_;
  sim::Side side_;
};

}  // namespace dts::bench
