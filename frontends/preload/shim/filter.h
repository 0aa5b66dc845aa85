// Predicts what a seccomp filter does with a system call.
#pragma once

#include <linux/filter.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace dts::preload {

struct SystemCall {
  long number;
  // An argument with no value may be anything.
  std::array<std::optional<std::uint32_t>, 6> arguments{};
};

// Whether the filter allows the call or makes it fail with an error, whatever its unknown arguments
// are. False if it may kill the process or send it a signal, or is too intricate to follow.
bool is_harmless(std::span<const sock_filter> filter, const SystemCall& call);

}  // namespace dts::preload
