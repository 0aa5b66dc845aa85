// A TCP port at which several workers of this process listen.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "dts/cm/dial_router.h"
#include "transports/tcp/tcp.h"

namespace dts::runtime {

// Accepts the port's sockets, reads their connect requests, and gives them to its DialRouter. It
// does that on a thread of its own, because a socket that a worker had accepted would wait for that
// worker's next poll, even if it was meant for another.
//
// A table of the process owns it for as long as a Handle exists. Any thread may call it.
class SharedPort final : private transport::AcceptHandler {
 public:
  struct Release {
    void operator()(SharedPort* port) const noexcept;
  };
  using Handle = std::unique_ptr<SharedPort, Release>;

  // Opens the port, unless this process already shares it. Port 0 always opens a new one.
  static Result<Handle> open(const transport::PathSpec& spec, const Address& address);

  SharedPort(std::unique_ptr<Reactor> reactor, transport::PathSpec spec, const Address& address);
  ~SharedPort();

  const Address& address() const { return address_; }
  // Also listens on `host`, whose own port must be 0, until this port closes. Returns the number.
  Result<std::uint16_t> open_alternate(const transport::PathSpec& spec, const Address& host);

  // Runs `call` on the router, under its lock.
  template <typename Call>
  decltype(auto) with_router(Call call) {
    const std::lock_guard lock(router_mutex_);
    return call(router_);
  }

 private:
  struct Socket {
    transport::PathSpec spec;
    Address address;
    std::unique_ptr<transport::LinkListener> listener;  // Null while its interface is gone.
  };

  Result<> start();
  bool is_at(const transport::PathSpec& spec, const Address& address) const;
  Result<Address> add_socket(const transport::PathSpec& spec, const Address& address);
  void run();
  void review();
  void revive();

  transport::ConnectReply on_request(ByteView request, const Address& from) override;
  void on_forward(ByteView request, Fd socket, const Address& remote) override;
  // No request is accepted here.
  void on_link(ByteView /*request*/, std::unique_ptr<transport::Link> /*link*/,
               const Address& /*local*/, const Address& /*remote*/) override {}
  TimePoint busy_until() const override;

  const transport::PathSpec spec_;
  const Address asked_;      // As the first worker gave it.
  Address address_;          // As it is bound. Fixed once the thread has started.
  std::size_t handles_ = 0;  // Under the table's lock.

  // Workers take only this lock for a dial, so they never wait for the thread's socket calls.
  mutable std::mutex router_mutex_;
  DialRouter router_;

  // Guards the reactor and all that it runs. Take it before `router_mutex_`.
  std::mutex sockets_mutex_;
  std::unique_ptr<Reactor> reactor_;
  transport::TcpWorker tcp_;
  std::vector<Socket> sockets_;
  Timer review_timer_;
  Timer revive_timer_;

  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace dts::runtime
