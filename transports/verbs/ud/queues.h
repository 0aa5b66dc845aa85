// What a carrier's two sides both need: pinned memory, and UD queue pairs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "transports/verbs/device.h"

namespace dts::transport::verbs::ud {

inline constexpr std::size_t kLanes = 8;
// The Q_Key. A queue pair drops packets that bear any other, so it never receives another
// program's.
inline constexpr std::uint32_t kQueueKey = 0x64747301;

// Registered memory for a carrier's packets. Peers have no access to it.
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

// Makes a queue pair that is ready to send and receive. A send has at most two SGEs.
Result<Pair> create_pair(const Port& port, ibv_cq& cq, std::uint32_t sends, std::uint32_t receives);

// For a completion whose status is not success.
Error completion_error(const ibv_wc& completion, const char* operation, const Device& device);

}  // namespace dts::transport::verbs::ud
