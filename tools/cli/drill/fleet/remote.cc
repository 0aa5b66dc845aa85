#include "tools/cli/drill/fleet/remote.h"

#include "tools/cli/drill/report/json.h"

namespace dts::drill {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLoginMax = 60s;
constexpr Duration kPreparingMax = 5min;
constexpr Duration kSilenceMax = 15s;
constexpr Duration kWindingDownMax = 5min;  // A repair command may use all of its tries.
constexpr Duration kExitWaitMax = 2s;
constexpr std::size_t kTextBytesMax = 1 << 20;

bool is_past(TimePoint now, TimePoint since, Duration limit) {
  return since != kNever && now - since >= limit;
}

}  // namespace

Result<std::unique_ptr<RemoteHost>> RemoteHost::start(const Fleet& fleet, const std::string& host) {
  Result<Pipe> input = make_pipe(), output = make_pipe(), errors = make_pipe();
  for (const auto* pipe : {&input, &output, &errors}) {
    if (!*pipe) return pipe->error();
  }
  // The local shell parses only the user's own ssh command; the other words are passed as
  // arguments. ssh keeps the first value that it gets for an option, so the user's options override
  // these.
  Result<Child> ssh = Child::start(
      {.program = "/bin/sh",
       .argv = {"sh", "-c", "exec " + fleet.ssh + " \"$@\"", "sh", "-T", "-o", "BatchMode=yes",
                "-o", "ConnectTimeout=20", "--", host, fleet.remote_dts + " drill --agent"},
       .input = input->read_end.get(),
       .output = output->write_end.get(),
       .errors = errors->write_end.get()});
  if (!ssh) return ssh.error();

  wire::Channel channel(std::move(output->read_end), std::move(input->write_end));
  for (const auto& [name, value] : fleet.request) channel.send(wire::kSet, name + ' ' + value);
  channel.send(wire::kBegin);
  return std::make_unique<RemoteHost>(host, std::move(*ssh), std::move(channel),
                                      std::move(errors->read_end));
}

RemoteHost::RemoteHost(std::string host, Child ssh, wire::Channel channel, Fd errors)
    : host_(std::move(host)),
      ssh_(std::move(ssh)),
      channel_(std::move(channel)),
      errors_(std::move(errors)),
      outcome_{.host = host_} {}

bool RemoteHost::update() {
  const TimePoint now = Clock::now();
  if (errors_ && !output_tail_.read_from(errors_.get())) errors_.reset();
  const auto messages = channel_.exchange([&](std::string_view noise) {
    output_tail_.add(noise);
    output_tail_.add("\n");
  });
  if (has_ended()) return false;

  bool changed = false;
  if (!messages) {
    fail(State::kLost, messages.error().message);
  } else if (!messages->empty()) {
    if (heard_at_ == kNever) {
      output_tail_ = {};  // Forget the login banner, which would not explain a later failure.
    }
    heard_at_ = now;
    for (const wire::Message& message : *messages) {
      if (!has_ended() && on_message(message)) changed = true;
    }
  }
  if (!has_ended()) check_timeouts(now);
  return changed || has_ended();
}

bool RemoteHost::on_message(const wire::Message& message) {
  if (message.kind == wire::kPlan) {
    plan_ = message.text.substr(0, kTextBytesMax);
  } else if (message.kind == wire::kReady && state_ == State::kPreparing) {
    state_ = State::kReady;
  } else if (message.kind == wire::kDryRunDone && state_ == State::kPreparing) {
    end(State::kDryRunDone);
  } else if (message.kind == wire::kRefused) {
    fail(State::kRefused, message.text.substr(0, kTextBytesMax));
  } else if (message.kind == wire::kProgress || message.kind == wire::kResult) {
    Result<Outcome> report = from_json(message.text);
    if (report && report->hosts.size() != 1) report = Error{Errc::kProtocol, "not of one host"};
    if (report) {
      outcome_ = std::move(report->hosts.front());
      outcome_.host = host_;
      if (message.kind == wire::kResult) end(State::kFinished);
      return true;
    }
    if (message.kind == wire::kResult) {
      fail(State::kLost, "its result cannot be read: " + report.error().message);
    }
  }
  return false;
}

void RemoteHost::check_timeouts(TimePoint now) {
  const auto lose = [&](const std::string& cause) {
    fail(State::kLost, output_tail_.line().empty() ? cause : cause + ": " + output_tail_.line());
  };
  // With connection sharing, ssh leaves a process behind that holds the pipes open. So the wait for
  // the pipes to close has a time limit.
  const bool exited = ssh_.has_ended();
  if (exited || channel_.has_ended()) closed_at_ = std::min(closed_at_, now);
  if ((exited && channel_.has_ended() && !errors_) || is_past(now, closed_at_, kExitWaitMax)) {
    lose(exited ? "ssh " + ssh_.exit_text() : "ssh closed its output");
  } else if (heard_at_ == kNever && is_past(now, started_at_, kLoginMax)) {
    lose("no dts answered within 60 s");
  } else if (is_past(now, heard_at_, kSilenceMax)) {
    lose("it has been silent for 15 s");
  } else if (state_ == State::kPreparing && is_past(now, started_at_, kPreparingMax)) {
    lose("it was not ready within 5 min");
  } else if (is_past(now, called_off_at_, kWindingDownMax)) {
    lose("it did not stop within 5 min");
  }
}

void RemoteHost::end(State state) {
  state_ = state;
  closed_at_ = std::min(closed_at_, Clock::now());
  channel_.close_output();
}

void RemoteHost::fail(State state, std::string cause) {
  // The host's last progress report stands, except for integrity: the data was not checked to its
  // end.
  outcome_.integrity.reset();
  outcome_.verdict = Verdict::kAborted;
  outcome_.reason = std::move(cause);
  end(state);
}

void RemoteHost::go() {
  channel_.send(wire::kGo);
  state_ = State::kRunning;
}

void RemoteHost::call_off() {
  if (has_ended() || called_off_at_ != kNever) return;
  called_off_at_ = Clock::now();
  channel_.close_output();
  if (heard_at_ != kNever) return;
  // No agent has answered, so there is no fault to undo, and ssh may be stuck in its login.
  ssh_.kill();
  fail(State::kLost, wire::kCalledOff);
}

bool RemoteHost::has_exited() {
  return has_ended() && (ssh_.has_ended() || is_past(Clock::now(), closed_at_, kExitWaitMax));
}

void RemoteHost::add_interest(std::vector<pollfd>& interest) const {
  for (const pollfd& each : channel_.interest()) interest.push_back(each);
  interest.push_back({.fd = errors_.get(), .events = POLLIN});
}

}  // namespace dts::drill
