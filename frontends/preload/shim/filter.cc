#include "frontends/preload/shim/filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>

#include <bit>
#include <cstddef>

namespace dts::preload {
namespace {

using Word = std::optional<std::uint32_t>;

#if defined(__x86_64__)
constexpr Word kArchitecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr Word kArchitecture = AUDIT_ARCH_AARCH64;
#else
constexpr Word kArchitecture;
#endif

// Runs classic BPF on words that may be unknown. At a jump on an unknown word it follows both ways.
class Evaluation {
 public:
  Evaluation(std::span<const sock_filter> filter, const SystemCall& call)
      : filter_(filter), call_(call) {}

  bool is_harmless(std::size_t at, Word word, int depth) {
    for (; at < filter_.size() && depth < kDepthMax && --steps_left_ > 0; ++at) {
      const sock_filter& step = filter_[at];
      if (step.code == (BPF_RET | BPF_K)) return is_harmless_action(step.k);
      if (step.code == (BPF_LD | BPF_W | BPF_ABS)) {
        word = load(step.k);
      } else if (step.code == (BPF_ALU | BPF_AND | BPF_K)) {
        if (word) *word &= step.k;
      } else if (step.code == (BPF_JMP | BPF_JA)) {
        at += step.k;
      } else if (BPF_CLASS(step.code) != BPF_JMP) {
        if (BPF_CLASS(step.code) == BPF_RET) return false;
        word.reset();  // Filters seldom use other arithmetic, so its result counts as unknown.
      } else if (word && BPF_SRC(step.code) == BPF_K) {
        at += holds(BPF_OP(step.code), *word, step.k) ? step.jt : step.jf;
      } else {
        if (!is_harmless(at + 1 + step.jt, word, depth + 1)) return false;
        at += step.jf;
      }
    }
    return false;
  }

 private:
  static constexpr int kDepthMax = 32;

  static bool is_harmless_action(std::uint32_t result) {
    const std::uint32_t action = result & SECCOMP_RET_ACTION_FULL;
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
           (action == SECCOMP_RET_ERRNO && (result & SECCOMP_RET_DATA) != 0);
  }

  static bool holds(int test, std::uint32_t word, std::uint32_t operand) {
    switch (test) {
      case BPF_JEQ:
        return word == operand;
      case BPF_JGT:
        return word > operand;
      case BPF_JGE:
        return word >= operand;
      default:
        return (word & operand) != 0;
    }
  }

  Word load(std::size_t offset) const {
    if (offset == offsetof(seccomp_data, nr)) return call_.number;
    if (offset == offsetof(seccomp_data, arch)) return kArchitecture;
    if (offset < offsetof(seccomp_data, args) || offset >= sizeof(seccomp_data)) return {};
    offset -= offsetof(seccomp_data, args);
    const Word argument = call_.arguments[offset / sizeof(std::uint64_t)];
    const bool is_low_half =
        (offset % sizeof(std::uint64_t) == 0) == (std::endian::native == std::endian::little);
    return is_low_half || !argument ? argument : 0;
  }

  std::span<const sock_filter> filter_;
  const SystemCall& call_;
  int steps_left_ = 100'000;
};

}  // namespace

bool is_harmless(std::span<const sock_filter> filter, const SystemCall& call) {
  return Evaluation(filter, call).is_harmless(0, 0, 0);
}

}  // namespace dts::preload
