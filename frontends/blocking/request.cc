#include "frontends/blocking/request.h"

#include <algorithm>

#include "frontends/blocking/calls.h"

namespace dts::blocking {
namespace {

template <typename Part>
Result<Request> gather(Operation operation, std::span<const Part> parts) {
  operation.list = {};
  std::size_t size = 0;
  for (const Part& part : parts) {
    const bool null = part.data() == nullptr && part.size() != 0;
    if (null || part.size() > kOperationBytesMax - size) {
      // The worker refuses this in its turn.
      operation.buffer = ConstBuffer(nullptr, 1);
      return Request{operation};
    }
    size += part.size();
  }
  auto copy = allocate(size);
  if (!copy) return copy_error(copy.error());
  operation.buffer = ConstBuffer(copy->get(), size);
  if (operation.kind != Operation::Kind::kRead) {
    std::byte* next = copy->get();
    for (const Part& part : parts) next = std::copy_n(part.data(), part.size(), next);
  }
  return Request{operation, std::move(*copy)};
}

}  // namespace

Result<Request> Request::copy_of(const Operation& operation) {
  if (!operation.list.empty()) return gather(operation, operation.list);
  if (operation.buffer.data() == nullptr) return Request{operation};
  return gather(operation, std::span(&operation.buffer, 1));
}

}  // namespace dts::blocking
