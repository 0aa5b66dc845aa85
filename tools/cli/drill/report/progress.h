// Tells a person what a running drill is doing.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <memory>

#include "tools/cli/drill/outcome.h"

namespace dts::drill {

// Writes a permanent line for each step, fault, switch and check. A terminal also gets a live
// status below those lines. The drill command owns it, and one thread at a time may call it.
class Progress {
 public:
  // `fd` stays the caller's, and must stay open.
  explicit Progress(int fd = STDERR_FILENO);
  ~Progress();  // Calls finish().

  // Takes everything found so far. It never waits: while the reader is stuck, lines are kept up to
  // a bound, and then counted and dropped.
  void update(const Outcome& outcome);

  // Removes the status, and gives a slow reader a second to take the rest. Later calls of either
  // function do nothing.
  void finish();

 private:
  class Screen;
  std::unique_ptr<Screen> screen_;
};

}  // namespace dts::drill
