// What the conformance suites need from a transport. Set-up failures are thrown.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <thread>

#include "transports/link.h"
#include "transports/transport.h"

namespace dts::conformance {

enum class End { kA, kB };

// Makes pairs of links and drives both ends, all on the test's thread.
class LinkHarness {
 public:
  struct Pair {
    std::unique_ptr<transport::Link> a;
    std::unique_ptr<transport::Link> b;
  };

  // The links are destroyed first, and all memory is detached.
  virtual ~LinkHarness() = default;

  // Two connected links, with these handlers set.
  virtual Pair connect(transport::LinkHandler& a, transport::LinkHandler& b) = 0;
  // Polls that end once, and may wait a moment. The other end's handler is not called. Simulated
  // time moves on with every call.
  virtual void poll(End end) = 0;

  // Only direct links need these.
  virtual bool target_must_poll() const { return false; }  // Its "NIC" is software in its poll.
  virtual void attach(End /*end*/, transport::Memory& /*memory*/) {}
  virtual void detach(End /*end*/, transport::Memory& /*memory*/) {}

  // Makes the link carry nothing more, silently or not. The suite also stops polling the far end,
  // which is all that happens under a harness that cannot reach its link.
  virtual void break_link() {}
};

// The harness for any transport that has a TransportWorker. Each end has its own reactor and
// TransportWorker. End B listens on `host`, and end A dials from it.
class TransportHarness : public LinkHarness {
 public:
  TransportHarness(std::unique_ptr<transport::Transport> transport, transport::PathSpec spec,
                   const Address& host);

  Pair connect(transport::LinkHandler& a, transport::LinkHandler& b) override;
  void poll(End end) override;
  void attach(End, transport::Memory& memory) override {
    transport_->attach(memory);
    while (memory.keys_to_come != 0) std::this_thread::yield();
  }
  void detach(End, transport::Memory& memory) override { transport_->detach(memory).value(); }

  transport::Transport& transport() { return *transport_; }
  Reactor& reactor(End end) { return *workers_[static_cast<int>(end)].reactor; }
  transport::TransportWorker& transport_worker(End end) {
    return *workers_[static_cast<int>(end)].transport_worker;
  }
  const transport::PathSpec& spec() const { return spec_; }
  const Address& host() const { return host_; }
  // The address that end A dialled in the last connect().
  const Address& dialled() const { return dialled_; }

  std::string request = "?";  // What connect() dials with.
  bool encrypts = false;      // Whether connect() has both links encrypt.

 private:
  struct Worker {
    std::unique_ptr<Reactor> reactor;
    std::unique_ptr<transport::TransportWorker> transport_worker;
  };

  std::unique_ptr<transport::Transport> transport_;
  transport::PathSpec spec_;
  Address host_;
  Address dialled_;
  std::array<Worker, 2> workers_;
};

// These poll both ends, or `only` one. run_until() throws, naming `what`, after a generous limit.
void run_until(LinkHarness& harness, std::string_view what, const std::function<bool()>& done,
               std::optional<End> only = {});
// Polls for a while, so that a test can check that something does not happen.
void settle(LinkHarness& harness, std::optional<End> only = {});

}  // namespace dts::conformance
