#include "tools/cli/load/workload.h"

#include <algorithm>
#include <string>

#include "dts/operation.h"
#include "tools/cli/load/protocol.h"

namespace dts::load {
namespace {

constexpr std::size_t kLineBytes = 64;
constexpr std::size_t kHoldMax = 16;

}  // namespace

Result<> Workload::validate() const {
  const auto wrong = [](const std::string& why) { return Error{Errc::kInvalidArgument, why}; };
  if (op > Op::kMixed) return wrong("unknown operation");
  if (depth == 0 || depth > kDepthMax) {
    return wrong("depth is not 1 to " + std::to_string(kDepthMax));
  }
  if (size > kOperationBytesMax) return wrong("size is over " + std::to_string(kOperationBytesMax));
  return {};
}

std::size_t Workload::size_of(std::uint64_t number) const {
  if (op != Op::kMixed) return size;
  constexpr std::uint64_t kTops[] = {64, 64, 1024, 1024, 8192, UINT64_MAX, UINT64_MAX};
  const std::uint64_t choice = scramble(seed, number);
  if (choice % 8 == std::size(kTops)) return size;
  const std::uint64_t top = std::min(size, kTops[choice % 8]);
  const std::uint64_t bottom = std::min(size, std::uint64_t{sizeof(number)});
  return bottom + (choice >> 8) % (top - bottom + 1);
}

std::size_t Workload::stride() const {
  const std::size_t bytes = std::max(op == Op::kAtomic ? 0 : size, kControlBytesMax);
  return (bytes + kLineBytes - 1) / kLineBytes * kLineBytes;
}

std::size_t Workload::plain_slots() const {
  if (op == Op::kRead || op == Op::kMixed) return verify ? depth : 1;
  return op == Op::kWrite && !verify ? 1 : 0;
}

std::size_t Workload::notice_slots() const {
  if (verify) return op == Op::kWrite || op == Op::kMixed ? depth + hold() : 0;
  return op == Op::kMixed ? 1 : 0;
}

std::size_t Workload::hold() const { return std::min<std::size_t>(depth, kHoldMax); }

std::size_t Workload::plain_at(std::size_t slot) const { return kLineBytes + slot * stride(); }

std::size_t Workload::notice_at(std::uint64_t item) const {
  return plain_at(plain_slots() + item % notice_slots());
}

}  // namespace dts::load
