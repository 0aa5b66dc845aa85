#include "tools/cli/drill/fleet/agent.h"

#include <fcntl.h>

#include "tools/cli/drill/report/json.h"

namespace dts::drill {
namespace {

using namespace std::chrono_literals;

// If the leader stops or is cut off, the agent aborts its drill and undoes the fault after this
// long.
constexpr Duration kSilenceMax = 4s;
constexpr Duration kRequestSilenceMax = 30s;  // A long scenario may arrive slowly.
constexpr Duration kFlushTimeMax = 30s;
constexpr Duration kProgressInterval = 500ms;
constexpr std::size_t kProgressPointsMax = 200;
constexpr std::size_t kRequestPartsMax = 64;

Fd copy_of(int fd) { return Fd(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

std::string as_report(HostOutcome host) {
  Outcome outcome;
  outcome.hosts.push_back(std::move(host));
  return to_json(outcome);
}

}  // namespace

Agent::Agent(const std::atomic<bool>& signalled)
    : signalled_(signalled),
      channel_(copy_of(STDIN_FILENO), copy_of(STDOUT_FILENO)),
      thread_([this] { io_loop(); }) {}

Agent::~Agent() {
  {
    const std::lock_guard lock(mutex_);
    flush_deadline_ = Clock::now() + kFlushTimeMax;
  }
  thread_.join();
}

void Agent::io_loop() {
  TimePoint heard_at = Clock::now();
  for (;;) {
    std::unique_lock lock(mutex_);
    const TimePoint now = Clock::now();
    if (const auto messages = channel_.exchange([](std::string_view) {})) {
      for (const wire::Message& message : *messages) on_message(message);
      if (!messages->empty()) heard_at = now;
    } else {
      give_up(messages.error().message);
    }
    if (signalled_) give_up("its dts got a signal");
    if (channel_.has_ended()) give_up(wire::kCalledOff);
    if (now - heard_at >= (begun_ ? kSilenceMax : kRequestSilenceMax)) {
      give_up("the host that leads the drill fell silent");
    }
    if (flush_deadline_ != kNever && (channel_.is_flushed() || now >= flush_deadline_)) return;
    auto interest = channel_.interest();
    lock.unlock();
    changed_.notify_all();
    poll(interest.data(), interest.size(), wire::kTickMs);
  }
}

void Agent::on_message(const wire::Message& message) {
  if (message.kind == wire::kSet && !begun_) {
    const std::size_t space = message.text.find(' ');
    if (space == std::string::npos || request_.size() >= kRequestPartsMax) {
      return give_up("the request is malformed");
    }
    request_[message.text.substr(0, space)] = message.text.substr(space + 1);
  } else if (message.kind == wire::kBegin) {
    begun_ = true;
  } else if (message.kind == wire::kGo) {
    going_ = true;
  }
}

void Agent::give_up(std::string cause) {
  if (!stop_.exchange(true)) stop_cause_ = std::move(cause);
}

Result<Request> Agent::await_request() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return begun_ || stop_; });
  if (stop_) return Error{Errc::kAborted, stop_cause_};
  return request_;
}

bool Agent::await_go() {
  std::unique_lock lock(mutex_);
  channel_.send(wire::kReady);
  changed_.wait(lock, [&] { return going_ || stop_; });
  return !stop_;
}

void Agent::send(std::string_view kind, std::string_view text) {
  const std::lock_guard lock(mutex_);
  channel_.send(kind, text);
}

void Agent::send_progress(const HostOutcome& host) {
  const std::lock_guard lock(mutex_);
  if (!channel_.is_flushed() || Clock::now() < progress_due_at_) return;
  progress_due_at_ = Clock::now() + kProgressInterval;
  HostOutcome recent = host;
  if (recent.points.size() > kProgressPointsMax) {
    recent.points.erase(recent.points.begin(), recent.points.end() - kProgressPointsMax);
  }
  channel_.send(wire::kProgress, as_report(std::move(recent)));
}

void Agent::send_result(HostOutcome host) {
  const std::lock_guard lock(mutex_);
  if (host.verdict == Verdict::kAborted && stop_ && host.reason == "interrupted") {
    host.reason = stop_cause_;
  }
  channel_.send(wire::kResult, as_report(std::move(host)));
}

void Agent::send_refusal(std::string_view cause) {
  const std::lock_guard lock(mutex_);
  channel_.send(wire::kRefused, stop_ ? stop_cause_ : cause);
}

}  // namespace dts::drill
