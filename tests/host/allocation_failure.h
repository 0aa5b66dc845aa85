// Replaces operator new in the test that links it, so that chosen allocations fail.
#pragma once

#include <cstddef>

namespace dts::test {

// A simulated shortage of memory. Only one may be inside run() at a time.
class AllocationFailure {
 public:
  // Counting only what happens inside run(): `spared` allocations succeed, and `refused` then fail.
  // With `calls`, so does every later one, until that many more calls of run() have ended.
  explicit AllocationFailure(std::size_t spared, std::size_t calls = 0, std::size_t refused = 1)
      : spared_(spared), calls_(calls), refused_(refused) {}

  // Runs `call`. Allocations fail on the calling thread, and on threads that have enlisted.
  template <typename Call>
  decltype(auto) run(Call call) {
    const Scope scope(*this);
    return call();
  }
  bool has_begun() const { return has_begun_; }  // Not for use inside run().

  // From now on, this thread shares every failure that another one runs.
  static void enlist_this_thread();
  static bool refuses_allocation();

 private:
  struct Scope {
    explicit Scope(AllocationFailure& failure);
    ~Scope();
  };

  std::size_t spared_;
  std::size_t calls_;
  std::size_t refused_;
  bool has_begun_ = false;
};

}  // namespace dts::test
