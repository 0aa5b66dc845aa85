#include "frontends/libfabric/protocol/atomics.h"

#include <algorithm>
#include <atomic>
#include <bit>

namespace dts::libfabric {
namespace {

template <typename Visitor>
void visit_type(std::uint32_t datatype, Visitor visitor) {
  const auto visit_if = [&](fi_datatype name, auto value) {
    if (datatype == name) visitor(value);
  };
  visit_if(FI_INT8, std::int8_t());
  visit_if(FI_UINT8, std::uint8_t());
  visit_if(FI_INT16, std::int16_t());
  visit_if(FI_UINT16, std::uint16_t());
  visit_if(FI_INT32, std::int32_t());
  visit_if(FI_UINT32, std::uint32_t());
  visit_if(FI_INT64, std::int64_t());
  visit_if(FI_UINT64, std::uint64_t());
  visit_if(FI_FLOAT, float());
  visit_if(FI_DOUBLE, double());
}

bool is_bitwise(std::uint32_t op) {
  return op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
}

template <typename T>
T result_of(std::uint32_t op, T old, T operand, T compare) {
  // Unsigned, so that an integer wraps round.
  using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if constexpr (std::is_integral_v<T>) {
    if (op == FI_BOR) return old | operand;
    if (op == FI_BAND) return old & operand;
    if (op == FI_BXOR) return old ^ operand;
    if (op == FI_MSWAP) return (operand & compare) | (old & ~compare);
  }
  switch (op) {
    case FI_MIN:
      return std::min(old, operand);
    case FI_MAX:
      return std::max(old, operand);
    case FI_SUM:
      return static_cast<T>(Wide(old) + Wide(operand));
    case FI_PROD:
      return static_cast<T>(Wide(old) * Wide(operand));
    case FI_LOR:
      return old != 0 || operand != 0;
    case FI_LAND:
      return old != 0 && operand != 0;
    case FI_LXOR:
      return (old != 0) != (operand != 0);
    case FI_CSWAP:
      return compare == old ? operand : old;
    case FI_CSWAP_NE:
      return compare != old ? operand : old;
    case FI_CSWAP_LE:
      return compare <= old ? operand : old;
    case FI_CSWAP_LT:
      return compare < old ? operand : old;
    case FI_CSWAP_GE:
      return compare >= old ? operand : old;
    case FI_CSWAP_GT:
      return compare > old ? operand : old;
    default:
      return operand;
  }
}

template <typename T>
T load(ByteView bytes, std::size_t offset) {
  T value{};
  if (offset < bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

// Returns the old value.
template <typename T>
T update(std::byte* element, std::uint32_t op, T operand, T compare) {
  if (reinterpret_cast<std::uintptr_t>(element) % sizeof(T) != 0) {
    const T old = load<T>({element, sizeof(T)}, 0);
    const T result = result_of(op, old, operand, compare);
    if (op != FI_ATOMIC_READ) std::memcpy(element, &result, sizeof result);
    return old;
  }
  const std::atomic_ref<T> word(*reinterpret_cast<T*>(element));
  T old = word.load();
  while (op != FI_ATOMIC_READ &&
         !word.compare_exchange_weak(old, result_of(op, old, operand, compare))) {
  }
  return old;
}

}  // namespace

std::size_t Atomic::element_bytes() const {
  std::size_t size = 0;
  visit_type(datatype, [&]<typename T>(T /*unused*/) {
    if (op <= FI_MSWAP && (std::is_integral_v<T> || !is_bitwise(op))) size = sizeof(T);
  });
  return size;
}

bool Atomic::has_form(Form form) const {
  return compares() == (form == Form::kCompare) && (op != FI_ATOMIC_READ || form == Form::kFetch);
}

void Atomic::apply(ByteSpan target, ByteView inputs, ByteSpan before) const {
  visit_type(datatype, [&]<typename T>(T /*unused*/) {
    for (std::size_t at = 0; at < target.size(); at += sizeof(T)) {
      const T old =
          update(&target[at], op, load<T>(inputs, at), load<T>(inputs, target.size() + at));
      std::memcpy(&before[at], &old, sizeof old);
    }
  });
}

}  // namespace dts::libfabric
