// Dials a listener's addresses, each a moment after the last, until one answers (RFC 8305).
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "dts/cm/backoff.h"
#include "dts/cm/handshake.h"

namespace dts::runtime {

// Finds the first address at which a listener answers. The Connector owns it, and only the worker's
// thread calls it. The race has no time limit of its own: the connection destroys it at
// connect_timeout.
class DialRace {
 public:
  // None of these calls may destroy the race.
  class Owner {
   public:
    virtual Bytes hello(const Handshake::Target& target) = 0;
    // The other dials are cancelled, until resume().
    virtual void on_answer(transport::DialResult dialled, const Handshake::Target& target) = 0;
    virtual void on_all_failed(const Error& why) = 0;

   protected:
    ~Owner() = default;
  };

  // The race also tries the cached alternates of each address, and tries last the addresses that
  // have lately been unreachable.
  DialRace(WorkerResources& resources, Owner& owner, std::span<const Address> addresses);

  // Fails, with no call to the owner, if no dial can even begin.
  Result<> start();
  // The handshake at the address that answered has failed. The race goes on in a later poll.
  void resume(const Error& why);

 private:
  struct Attempt {
    Handshake::Target target;
    std::string interface;
    Address local;
    std::unique_ptr<transport::Dial> dial;
    TimePoint began_at{};
    TimePoint retry_at{};  // kNever once it has failed for good.
    unsigned hang_ups = 0;
    Error error;
  };

  void advance();
  bool dial_next();
  void on_dialled(Attempt& attempt, Result<transport::DialResult> dialled);
  void on_failed(Attempt& attempt, const Error& why);
  bool has_failed() const;
  Error combined_error() const;

  WorkerResources& resources_;
  Owner& owner_;
  std::vector<Attempt> attempts_;
  Attempt* winner_ = nullptr;
  Backoff backoff_;
  TimePoint next_at_{};
  TimePoint give_up_at_ = kNever;
  Timer timer_;
};

}  // namespace dts::runtime
