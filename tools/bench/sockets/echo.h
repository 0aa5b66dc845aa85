// Round trips and a one-way stream, over any channel that has these:
//
//   void put(std::span<const std::byte> bytes);
//   std::byte get(std::size_t size);  // Reads that many bytes, and returns the first.
//
// The client stays connected and reads commands from standard input, so that contenders can
// alternate in short rounds.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <iostream>
#include <span>
#include <string>
#include <vector>

namespace dts::bench {

using Stopwatch = std::chrono::steady_clock;

inline constexpr std::size_t kTripBytes = 64;
inline constexpr std::size_t kBlockBytesMax = std::size_t{64} << 10;
// The first byte of each message is the size of the block that follows it, in KiB, or 0.
inline constexpr std::size_t kKiB = 1024;
inline constexpr std::array<std::byte, kTripBytes> kTrip{};

template <typename Channel>
[[noreturn]] void serve(Channel& channel) {
  while (true) {
    std::byte next = channel.get(kTripBytes);
    while (next != std::byte{}) next = channel.get(static_cast<std::size_t>(next) * kKiB);
    channel.put(kTrip);
  }
}

// Prints the number of round trips, and their median time in nanoseconds.
template <typename Channel>
void make_trips(Channel& channel, Stopwatch::duration length) {
  std::vector<Stopwatch::duration> times;
  Stopwatch::time_point last = Stopwatch::now();
  for (const Stopwatch::time_point end = last + length; last < end;) {
    channel.put(kTrip);
    channel.get(kTripBytes);
    times.push_back(Stopwatch::now() - last);
    last += times.back();
  }
  std::ranges::sort(times);
  std::cout << times.size() << ' ' << times[times.size() / 2].count() << std::endl;
}

// Prints the number of blocks, and the bytes per second. The clock stops when the server has read
// the last block.
template <typename Channel>
void stream(Channel& channel, Stopwatch::duration length, std::size_t block_bytes) {
  std::vector<std::byte> block(block_bytes, static_cast<std::byte>(block_bytes / kKiB));
  const Stopwatch::time_point start = Stopwatch::now();
  channel.put(std::span(block).first(kTripBytes));
  std::size_t count = 0;
  for (; block[0] != std::byte{}; ++count) {
    if (Stopwatch::now() - start >= length) block[0] = {};
    channel.put(block);
  }
  channel.get(kTripBytes);
  const std::chrono::duration<double> took = Stopwatch::now() - start;
  std::cout << count << ' ' << static_cast<long>(count * block_bytes / took.count()) << std::endl;
}

// Each line of input is "trips", "stream" or "stream8", and then a time in milliseconds. The
// streams have blocks of 64 and of 8 KiB.
template <typename Channel>
void run_commands(Channel& channel) {
  std::string what;
  for (int ms = 0; std::cin >> what >> ms && ms > 0;) {
    const std::chrono::milliseconds length(ms);
    if (what == "trips") {
      make_trips(channel, length);
    } else {
      stream(channel, length, what == "stream8" ? 8 * kKiB : kBlockBytesMax);
    }
  }
}

}  // namespace dts::bench
