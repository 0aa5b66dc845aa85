// One worker's end of a shared port.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "dts/cm/shared_port.h"
#include "dts/cm/worker_resources.h"

namespace dts::runtime {

// Takes this worker's dials from a SharedPort, and answers them as a listener of its own would. A
// ListenPort owns it, and only the worker's thread calls it.
class SharedListener final : public transport::LinkListener {
 public:
  // `room_for` runs under the port's lock, so it must not call the port.
  SharedListener(WorkerResources& resources, SharedPort::Handle port,
                 transport::AcceptHandler& accept_handler, DialRouter::RoomFor room_for);
  ~SharedListener() override;

  Address address() const override { return port_->address(); }

  // As in DialRouter.
  std::uint64_t start_listening();
  void stop_listening();
  void add_session(std::uint64_t session);
  void remove_session(std::uint64_t session);

  // A port on `host` at which all the workers take handshakes, or 0 if none can be opened.
  std::uint16_t open_alternate(const transport::PathSpec& spec, const Address& host);

 private:
  struct Alternate {
    transport::PathSpec spec;
    Address address;
  };

  void answer_some();

  WorkerResources& resources_;
  SharedPort::Handle port_;
  transport::AcceptHandler& accept_handler_;
  DialRouter::RoomFor room_for_;
  std::vector<Alternate> alternates_;  // Saves each handshake a wait for the port's thread.
  std::shared_ptr<Timer> timer_;       // A task that the port has posted holds it weakly.
  DialRouter::Member& member_;
};

}  // namespace dts::runtime
