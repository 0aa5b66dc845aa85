// What a drill can do to a link, inside the library.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/time.h"
#include "dts/error.h"

namespace dts::transport {

// One fault and its settings. A plain value.
struct Fault {
  enum class Kind : std::uint8_t {
    kBlackhole,  // Silence, both ways.
    kError,      // The link reports a failure.
    kDropAcks,   // What this end sends arrives, but nothing comes back.
    kDelay,      // This end hears everything late.
    kThrottle,   // A slow link, with a queue.
    kFlap,       // A blackhole that comes and goes.
  };
  static constexpr std::string_view kNames[] = {"blackhole", "error",    "drop_acks",
                                                "delay",     "throttle", "flap"};

  static constexpr Duration kPeriodMin = std::chrono::microseconds(100);  // Delay, down and up.
  static constexpr Duration kPeriodMax = std::chrono::minutes(1);
  static constexpr std::uint64_t kBytesPerSecondMin = 1 << 10;
  static constexpr std::uint64_t kBytesPerSecondMax = std::uint64_t{1} << 40;

  Kind kind = Kind::kBlackhole;
  Duration delay{};
  std::uint64_t bytes_per_s = 0;  // For each connection.
  Duration down{};                // A flap begins with its time down.
  Duration up{};

  std::string_view name() const { return kNames[static_cast<std::size_t>(kind)]; }
  // Checks the limits of the fields that its kind uses.
  Result<> validate() const;
};

}  // namespace dts::transport
