#include "tools/cli/drill/fleet/fleet.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "tools/cli/drill/fleet/remote.h"
#include "tools/cli/text/escape.h"

namespace dts::drill {
namespace {

using State = RemoteHost::State;

constexpr std::size_t kWordBytesMax = 255;
constexpr Duration kProgressInterval = std::chrono::milliseconds(100);
constexpr char kInterrupted[] = "interrupted by a signal";

bool is_plain_word(std::string_view word, std::string_view also) {
  return !word.empty() && word.size() <= kWordBytesMax && word[0] != '-' &&
         std::ranges::all_of(word, [&](char letter) {
           return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
                  also.find(letter) != also.npos;
         });
}

// Starts an agent on every host, starts their drills together once all are ready, and calls the
// rest off when one fails or aborts. It lives for one call of lead(), on the caller's thread.
class Leader {
 public:
  Leader(const Fleet& fleet, Outcome outcome) : fleet_(fleet), outcome_(std::move(outcome)) {}

  Result<Outcome> run(const std::atomic<bool>& stop) {
    for (const std::string& host : fleet_.hosts) {
      auto remote = RemoteHost::start(fleet_, host);
      if (!remote) return remote.error();
      outcome_.hosts.push_back((*remote)->outcome());
      remotes_.push_back(std::move(*remote));
    }
    stopped_.resize(remotes_.size());

    while (!std::ranges::all_of(remotes_, &RemoteHost::has_exited)) {
      std::vector<pollfd> interest;
      for (const auto& remote : remotes_) remote->add_interest(interest);
      poll(interest.data(), interest.size(), wire::kTickMs);
      update_remotes();
      if (stop) call_off(kInterrupted);
      if (!going_ && cause_.empty() && all_are(State::kReady)) go();
      if (going_ && Clock::now() >= progress_due_at_) {
        progress_due_at_ = Clock::now() + kProgressInterval;
        fleet_.on_progress(outcome_);
      }
    }
    return conclude();
  }

 private:
  bool all_are(State state) const {
    return std::ranges::all_of(remotes_, [&](const auto& each) { return each->state() == state; });
  }

  void update_remotes() {
    for (std::size_t at = 0; at < remotes_.size(); ++at) {
      if (remotes_[at]->update()) outcome_.hosts[at] = remotes_[at]->outcome();
    }
    // If a host refuses before the start, wait for the other hosts' answers, so that one run shows
    // every refusal.
    const bool answered = std::ranges::none_of(
        remotes_, [](const auto& each) { return each->state() == State::kPreparing; });
    for (const auto& remote : remotes_) {
      if (!answered || !remote->has_ended() || remote->state() == State::kDryRunDone) continue;
      const HostOutcome& host = remote->outcome();
      if (!going_ || host.verdict >= Verdict::kAborted) {
        call_off("called off because " + host.host +
                 (host.verdict == Verdict::kFail ? " failed" : " aborted"));
      }
    }
  }

  void report_plans() {
    for (const auto& remote : remotes_) fleet_.on_plan(remote->outcome().host, remote->plan());
  }

  void go() {
    report_plans();
    going_ = true;
    for (const auto& remote : remotes_) remote->go();
  }

  void call_off(const std::string& cause) {
    if (!cause_.empty()) return;
    cause_ = cause;
    for (std::size_t at = 0; at < remotes_.size(); ++at) {
      stopped_[at] = !remotes_[at]->has_ended();
      remotes_[at]->call_off();
    }
  }

  Result<Outcome> conclude() {
    if (all_are(State::kDryRunDone)) {
      report_plans();
      return outcome_;
    }
    std::string refusals;
    for (std::size_t at = 0; at < remotes_.size(); ++at) {
      const State state = remotes_[at]->state();
      HostOutcome& host = outcome_.hosts[at] = remotes_[at]->outcome();
      if (!going_ && !stopped_[at] && (state == State::kRefused || state == State::kLost)) {
        refusals += (refusals.empty() ? "" : "\n") + host.host + ": " + cli::plain(host.reason);
      }
      if (!going_ && host.verdict < Verdict::kAborted) {
        host.verdict = Verdict::kAborted;
        host.reason = cause_;
      }
      if (stopped_[at] && host.reason == wire::kCalledOff) host.reason = cause_;
    }
    if (!refusals.empty() && cause_ != kInterrupted) return Error{Errc::kRefused, refusals};

    // Among hosts with the same verdict, prefer the one that caused the stop: its reason says more.
    const auto rank = [&](const HostOutcome& host) {
      return std::pair(host.verdict, host.reason != cause_);
    };
    const HostOutcome& worst = *std::ranges::max_element(outcome_.hosts, {}, rank);
    outcome_.verdict = worst.verdict;
    if (worst.verdict != Verdict::kPass) {
      outcome_.reason = worst.reason == cause_ ? cause_ : worst.host + ": " + worst.reason;
    }
    return outcome_;
  }

  const Fleet& fleet_;
  Outcome outcome_;
  std::vector<std::unique_ptr<RemoteHost>> remotes_;
  bool going_ = false;
  std::string cause_;          // Why the drill was called off, if it was.
  std::vector<bool> stopped_;  // The hosts that had not ended when it was called off.
  TimePoint progress_due_at_;
};

}  // namespace

Result<> check(const Fleet& fleet) {
  const auto refuse = [](const std::string& cause) { return Error{Errc::kInvalidArgument, cause}; };
  for (const std::string& host : fleet.hosts) {
    if (!is_plain_word(host, "._-@:%/[]")) {
      return refuse(config::quote(host) + " is not a host; write it as ssh takes it: [USER@]NAME");
    }
    if (std::ranges::count(fleet.hosts, host) > 1) {
      return refuse("host " + config::quote(host) + " is listed twice");
    }
  }
  if (config::trim(fleet.ssh).empty()) return refuse("--ssh is empty");
  if (!is_plain_word(fleet.remote_dts, "._-+/")) {
    return refuse("--remote-dts: " + config::quote(fleet.remote_dts) +
                  " must be a path of letters, digits and ._-+/ only");
  }
  return {};
}

Result<Outcome> lead(const Fleet& fleet, Outcome outcome, const std::atomic<bool>& stop) {
  if (const Result<> valid = check(fleet); !valid) return valid.error();
  return Leader(fleet, std::move(outcome)).run(stop);
}

}  // namespace dts::drill
