// A batch, with the Python objects that its operations use.
#pragma once

#include <vector>

#include "dts/engine.h"
#include "frontends/python/native/regions.h"

namespace dts::python {

struct HeldOperation {
  Operation operation;  // Its buffer is set as it is submitted.
  View view;
};

// Holds the objects and regions until the batch is seen to have finished. Every call needs the GIL.
class HeldBatch {
 public:
  // Starts none of the operations if it throws.
  HeldBatch(Connection& connection, const Regions& regions, std::vector<HeldOperation> operations);

  // Returns whether it has finished.
  bool wait(double seconds);
  void cancel();
  int fd() { return batch_.fd().value(); }
  // Once it has finished: throws for the first operation that failed.
  void check() const { result_.value().value(); }
  // Once it has finished.
  std::span<const Event> events() const { return batch_.results(); }

 private:
  void finish();

  std::vector<HeldOperation> operations_;
  std::vector<Regions::Use> uses_;
  Batch batch_;  // Destroyed first, which cancels it.
  std::optional<Result<>> result_;
  bool is_waited_for_ = false;
};

}  // namespace dts::python
