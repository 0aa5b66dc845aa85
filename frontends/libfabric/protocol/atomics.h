// libfabric's atomic operations, as the target's processor runs them.
#pragma once

#include <rdma/fi_atomic.h>

#include "frontends/libfabric/protocol/header.h"

namespace dts::libfabric {

// Of one operation's operands. With as many to compare, they fill one frame.
inline constexpr std::size_t kAtomicBytesMax = kPayloadBytesMax / 2;

struct Atomic {
  // The three families of calls.
  enum class Form : std::uint8_t { kWrite, kFetch, kCompare };

  // Zero unless the operation is supported for the datatype.
  std::size_t element_bytes() const;
  bool has_form(Form form) const;
  bool compares() const { return op >= FI_CSWAP; }
  // How many runs of values come with it: none, the operands, or those and the values to compare.
  std::size_t input_runs() const { return op == FI_ATOMIC_READ ? 0 : compares() ? 2 : 1; }

  // `inputs` has input_runs() runs of the target's size. `before` has that size too, and gets the
  // old values. An element that is aligned is atomic against the processor's own atomics as well.
  void apply(ByteSpan target, ByteView inputs, ByteSpan before) const;

  // Not libfabric's enums, since a peer or a newer libfabric may give any number.
  std::uint32_t datatype;
  std::uint32_t op;
};

}  // namespace dts::libfabric
