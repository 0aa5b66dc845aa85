// What dts_load and verbs_load share, so that one loop times them both.
//
//   PROGRAM serve HOST         prints "listening PORT", and serves one client
//   PROGRAM connect HOST PORT  prints "ready", then answers each line "VERB SIZE DEPTH COUNT" on
//                              standard input with "took NANOSECONDS" per operation
//
// Both stay connected, and asleep, between requests, so that contenders can alternate quickly.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace dts::bench {

inline constexpr std::size_t kBytesMax = 4 << 20;
inline constexpr std::size_t kDepthMax = 128;

// An echo is a send and the peer's reply.
enum class Verb : std::uint8_t { kWrite, kRead, kSend, kEcho };
inline constexpr std::array<std::string_view, 4> kVerbNames{"write", "read", "send", "echo"};

// The client sets the mode with a message of one byte, which the server echoes.
enum class ServerMode : std::uint8_t { kSleep, kPoll, kEcho };

struct Request {
  Verb verb = Verb::kWrite;
  std::size_t size = 0;
  std::size_t depth = 0;
  std::size_t count = 0;
};

inline Request parse_request(const std::string& line) {
  Request request;
  std::string verb;
  std::istringstream(line) >> verb >> request.size >> request.depth >> request.count;
  const auto index = std::ranges::find(kVerbNames, verb) - kVerbNames.begin();
  request.verb = static_cast<Verb>(index);
  if (index == std::ssize(kVerbNames) || request.size < 2 || request.size > kBytesMax ||
      request.depth == 0 || request.depth > kDepthMax || request.count == 0 ||
      (request.verb == Verb::kEcho && request.depth != 1)) {
    throw std::invalid_argument("not a request: " + line);
  }
  return request;
}

// Page-aligned, like the buffers of the tools that dts is compared with.
struct alignas(4096) Memory {
  std::array<std::byte, kBytesMax> bytes;
};

// `end.post(n)` starts n operations, and `end.reap()` polls once and returns how many have ended.
// At depth 1 the result is the median operation; otherwise it is the mean, from two clock reads.
template <typename End>
double nanoseconds_each(End& end, const Request& request) {
  using Clock = std::chrono::steady_clock;
  using Nanoseconds = std::chrono::duration<double, std::nano>;
  if (request.depth == 1) {
    std::vector<Clock::duration> times(request.count);
    Clock::time_point last = Clock::now();
    for (Clock::duration& time : times) {
      end.post(1);
      while (end.reap() == 0) continue;
      time = Clock::now() - last;
      last += time;
    }
    std::ranges::sort(times);
    return Nanoseconds(times[times.size() / 2]).count();
  }
  const Clock::time_point start = Clock::now();
  for (std::size_t posted = 0, done = 0; done < request.count; done += end.reap()) {
    if (const std::size_t more = std::min(request.count, done + request.depth) - posted) {
      end.post(more);
      posted += more;
    }
  }
  return Nanoseconds(Clock::now() - start).count() / static_cast<double>(request.count);
}

inline void say(const std::string& line) { std::cout << line << std::endl; }

inline int run(int argc, char** argv, void (*serve)(const char* host),
               void (*connect)(const char* host, const char* port)) {
  const std::string_view role = argc > 1 ? argv[1] : "";
  try {
    if (role == "serve" && argc == 3) {
      serve(argv[2]);
    } else if (role == "connect" && argc == 4) {
      connect(argv[2], argv[3]);
    } else {
      std::cerr << "usage: " << argv[0] << " serve HOST | connect HOST PORT\n";
      return 2;
    }
  } catch (const std::exception& error) {
    std::cerr << argv[0] << ": " << error.what() << '\n';
    return 1;
  }
  return 0;
}

}  // namespace dts::bench
