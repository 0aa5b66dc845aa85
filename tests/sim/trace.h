// A line for everything that happens, for a look at one seed. Set DTS_SIM_TRACE to get it.
#pragma once

#include <cstdlib>
#include <string>

#include "tests/sim/history.h"
#include "tests/sim/network.h"

namespace dts::sim {

inline bool tracing() {
  static const bool kTracing = std::getenv("DTS_SIM_TRACE") != nullptr;
  return kTracing;
}

void trace(const Network& network, Side side, const std::string& line);

std::string describe_frame(ByteView header, std::size_t payload_size);
std::string describe(std::size_t index, const Record& record);
std::string describe(const Event& event);

}  // namespace dts::sim
