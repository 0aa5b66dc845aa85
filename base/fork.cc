#include "base/fork.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>

namespace dts {
namespace {

constexpr std::size_t kDescriptorsMax = std::size_t{1} << 22;
constexpr std::size_t kWordBits = 64;

// Atomics rather than a lock, since another thread could hold that across the fork.
std::array<std::atomic<std::uint64_t>, kDescriptorsMax / kWordBits> marks;
std::atomic<std::size_t> words_used = 0;
std::atomic<std::uint64_t> generation = 1;
std::mutex process_mutex;

void before_fork() { process_mutex.lock(); }

void after_fork() { process_mutex.unlock(); }

void after_fork_in_child() {
  after_fork();
  ++generation;
  for (std::size_t word = 0; word < words_used; ++word) {
    for (std::uint64_t bits = marks[word].exchange(0); bits != 0; bits &= bits - 1) {
      close(static_cast<int>(word * kWordBits) + std::countr_zero(bits));
    }
  }
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

}  // namespace

std::unique_lock<std::mutex> lock_process() { return std::unique_lock(process_mutex); }

void ProcessTag::claim() { generation_ = generation.load(); }

bool ProcessTag::is_inherited() const { return generation_ != 0 && generation_ != generation; }

void close_in_child(int fd, bool marked) {
  const auto number = static_cast<std::size_t>(fd);
  if (number >= kDescriptorsMax) return;
  const std::size_t word = number / kWordBits;
  const std::uint64_t bit = std::uint64_t{1} << number % kWordBits;
  marked ? marks[word] |= bit : marks[word] &= ~bit;
  for (std::size_t used = words_used; used <= word;)
    words_used.compare_exchange_weak(used, word + 1);
}

}  // namespace dts
