// What a carrier's two sides both need: pinned memory, and UD queue pairs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "transports/verbs/device.h"

namespace dts::transport::verbs::ud {

inline constexpr std::size_t kLanes = 8;
// A queue pair drops packets that bear another, so it never hears another program's.
inline constexpr std::uint32_t kQueueKey = 0x64747301;

// Only this host's device may touch it.
struct Pinned {
  static Result<std::shared_ptr<const Pinned>> create(std::shared_ptr<Device> device,
                                                      std::size_t size);

  std::shared_ptr<Device> device;
  Pages pages;
  Owned<ibv_mr> region;
};

struct Pair {
  Owned<ibv_qp> qp;
  std::uint32_t inline_bytes_max = 0;
};

// One that is ready to send and receive. A send has at most two pieces.
Result<Pair> create_pair(const Port& port, ibv_cq& cq, std::uint32_t sends, std::uint32_t receives);

// For a completion whose status is not success.
Error completion_error(const ibv_wc& completion, const char* operation, const Device& device);

}  // namespace dts::transport::verbs::ud
