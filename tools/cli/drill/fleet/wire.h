// The protocol between a drill's leader and its agent on another host, over ssh's standard input
// and output.
//
// A message is the line "dts-drill/VERSION KIND TEXT", with "\n" and "\\" escaped in TEXT. Whatever
// else a login prints is skipped, as is a KIND that a later release has added.
#pragma once

#include <poll.h>

#include <array>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/time.h"
#include "dts/error.h"

namespace dts::drill {

// The scenario and the options, by name.
using Request = std::map<std::string, std::string>;

namespace wire {

// To the agent. The end of the stream aborts its drill.
inline constexpr std::string_view kSet = "set";      // "NAME VALUE", a part of the request.
inline constexpr std::string_view kBegin = "begin";  // The request is complete.
inline constexpr std::string_view kGo = "go";        // Every host is ready.
// From the agent. It exits after a result, a refusal or the end of a dry run.
inline constexpr std::string_view kPlan = "plan";
inline constexpr std::string_view kReady = "ready";
inline constexpr std::string_view kProgress = "progress";  // A JSON report with one host.
inline constexpr std::string_view kResult = "result";      // The same.
inline constexpr std::string_view kRefused = "refused";    // Why. Nothing was broken.
inline constexpr std::string_view kDryRunDone = "rehearsed";
// Both ways.
inline constexpr std::string_view kHeartbeat = "beat";

// The reason that a host gives when it was told to stop. The leader replaces it with the cause.
inline constexpr char kCalledOff[] = "the drill was called off";

inline constexpr Duration kHeartbeatInterval = std::chrono::milliseconds(250);
inline constexpr int kTickMs = 50;

struct Message {
  std::string kind;
  std::string text;
};

// One end of the protocol: it frames and buffers messages over two descriptors, and never blocks.
// An Agent or a RemoteHost owns it, and one thread at a time may call it. SIGPIPE must be ignored.
class Channel {
 public:
  Channel(Fd input, Fd output);

  void send(std::string_view kind, std::string_view text = {});
  void close_output();
  bool is_flushed() const { return unsent_.empty(); }
  bool has_ended() const { return !input_; }

  // Writes and reads what it can, and sends a heartbeat if one is due. `on_noise` gets each line
  // that is not a message. It fails on another protocol version, or on a line that is too long.
  Result<std::vector<Message>> exchange(const std::function<void(std::string_view)>& on_noise);
  // What to wait for before the next exchange.
  std::array<pollfd, 2> interest() const;

 private:
  void flush();

  Fd input_;
  Fd output_;
  std::string unsent_;
  std::string line_;
  TimePoint heartbeat_due_at_;
};

}  // namespace wire
}  // namespace dts::drill
