// A channel to an endpoint on this host: two rings in shared memory.
#pragma once

#include <memory>
#include <vector>

#include "base/fd.h"
#include "base/reactor.h"
#include "frontends/libfabric/channels/channel.h"
#include "frontends/libfabric/channels/shared_ring.h"

namespace dts::libfabric {

// The two ends also keep the Unix socket over which the dialling end passed the memory. A byte on
// it wakes an end that has stopped polling, and its closing shows that an end has gone.
class SharedChannel final : public Channel {
 public:
  using List = std::vector<SharedChannel*>;

  // Each is in `list` while it lives. `socket` is connected.
  static Result<std::unique_ptr<Channel>> dial(Reactor& reactor, Fd socket, List& list,
                                               Handler& handler);
  static Result<std::unique_ptr<Channel>> accept(Reactor& reactor, Fd socket, List& list,
                                                 Handler& handler);
  ~SharedChannel() override;

  bool send(ByteView header, ByteView payload, bool corked) override;
  void close() override;
  void abort() override;

  // Calls the handler for what has happened, which may destroy the channel.
  void poll();
  // Whether the other end must use the socket when it has something for poll().
  void set_asleep(bool is_asleep);

 private:
  struct End;
  struct Memory;

  SharedChannel(Reactor& reactor, Fd socket, int side, List& list, Handler& handler);
  bool map(const Fd& file);
  End& own() const;
  End& other() const;
  void on_socket();
  void wake_other();
  bool read_frames();

  Reactor& reactor_;
  Fd socket_;
  Watch watch_;
  const int side_;
  List& list_;
  Handler& handler_;
  Memory* memory_ = nullptr;  // At the accepting end, null until it has arrived.
  RingWriter writer_;
  RingReader reader_;
  bool is_full_ = false;
  bool has_hung_up_ = false;
  std::optional<Error> ended_;  // By this end.
};

}  // namespace dts::libfabric
