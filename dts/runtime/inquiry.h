// Asks after a peer that no link can reach, at every TCP address that it is known by.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "dts/runtime/backoff.h"
#include "dts/runtime/routes.h"
#include "dts/runtime/site.h"

namespace dts::runtime {

// Repeats until it is destroyed. Asking changes nothing at the peer, which may only be stopped.
class Inquiry {
 public:
  enum class Finding : std::uint8_t {
    kAlive,      // Its software answered, and has the session.
    kRestarted,  // What answers at its door does not have the session.
    kRefused,    // Nothing of it listens at any address.
  };
  // It may not destroy the inquiry.
  using Callback = std::function<void(Finding)>;

  Inquiry(Site& site, const Agreement& agreement, bool leads, Callback callback);

 private:
  struct Question {
    transport::PathSpec spec;
    Address local;
    Address remote;
    std::unique_ptr<transport::Dial> dial;
    bool refused = false;
  };

  void ask_all();
  void on_answer(Question& question, const Result<transport::Dialled>& dialled);

  Site& site_;
  const Key& secret_;
  Claim claim_;
  Callback callback_;
  std::vector<Question> questions_;  // The first is the peer's door.
  Backoff backoff_;
  Timer timer_;
};

}  // namespace dts::runtime
