// How the end of an operation reaches the application.
#pragma once

#include <rdma/fi_eq.h>

#include "frontends/libfabric/protocol/header.h"

namespace dts::libfabric {

struct Completion {
  fi_cq_tagged_entry entry{};
  bool wants_entry = true;  // On success. An error gets one in any case.
  int error = 0;
  std::size_t overflow = 0;  // The bytes of a message that did not fit.
  EndpointId source = 0;
};

// The endpoint's completion queues and counters.
class Completions {
 public:
  virtual void report(const Completion& completion) = 0;
  // A peer is lost, and no operation can say so.
  virtual void report_loss() = 0;

 protected:
  ~Completions() = default;
};

}  // namespace dts::libfabric
