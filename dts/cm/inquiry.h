// Asks after a peer that no link can reach, at every TCP address that it is known by.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "dts/cm/backoff.h"
#include "dts/cm/port_check.h"
#include "dts/cm/routes.h"
#include "dts/cm/site.h"

namespace dts::runtime {

// Repeats until it is destroyed. Asking changes nothing at the peer, which may only be stopped.
class Inquiry {
 public:
  enum class Finding : std::uint8_t {
    kAlive,      // Its software answered, and has the session.
    kRestarted,  // What answers at its door does not have the session.
    kRefused,    // Every port of it that has ever answered now refuses.
    kPaused,     // Its host holds a question, which its software has not read.
    kSilent,     // Not even that.
  };
  // It may not destroy the inquiry.
  using Callback = std::function<void(Finding)>;

  // `door_check` is null if the peers met at that door.
  Inquiry(Site& site, const Agreement& agreement, bool leads,
          std::shared_ptr<const PortCheck> door_check, Callback callback);

 private:
  struct Question {
    transport::PathSpec spec;
    AddressPair addresses;
    bool has_answered = false;  // Ever.
    bool refused = false;
    Claim claim;
    std::unique_ptr<transport::Dial> dial;
    TimePoint asked_at{};
  };

  void on_timer();
  void ask(Question& question);
  void on_answer(Question& question, const Result<transport::Dialled>& dialled);
  bool is_refused_everywhere() const;

  Site& site_;
  const Key& secret_;
  std::uint64_t session_;
  std::shared_ptr<const PortCheck> door_check_;
  Callback callback_;
  std::vector<Question> questions_;  // The first is the peer's door.
  Backoff backoff_;
  TimePoint ask_again_at_{};
  bool paused_ = false;
  Timer timer_;
};

}  // namespace dts::runtime
