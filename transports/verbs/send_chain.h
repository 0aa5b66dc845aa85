// The work requests that wait for a doorbell.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>

namespace dts::transport::verbs {

class SendQueue;

// A list of requests that is linked in advance. It is needed only until its requests are posted,
// so the links of a group share one: the next link to need it has the last one's requests posted.
struct SendChain {
  // The length of a send queue. Devices add a spare entry, and round up to a power of two.
  static constexpr std::uint32_t kDepth = 112;

  struct Request {
    ibv_send_wr work;
    ibv_sge piece;
  };

  SendChain() {
    for (std::size_t i = 0; i < kDepth; ++i) {
      requests[i].work.next = i + 1 < kDepth ? &requests[i + 1].work : nullptr;
      requests[i].work.sg_list = &requests[i].piece;
      requests[i].work.num_sge = 1;
    }
  }
  SendChain(const SendChain&) = delete;
  SendChain& operator=(const SendChain&) = delete;

  SendQueue* user = nullptr;
  std::array<Request, kDepth> requests{};
};

}  // namespace dts::transport::verbs
