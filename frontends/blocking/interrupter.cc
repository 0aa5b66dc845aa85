#include "dts/interrupter.h"

#include "base/out_of_memory.h"
#include "dts/progress/interrupt_flag.h"

namespace dts {

Result<Interrupter> Interrupter::for_this_thread() {
  return catch_out_of_memory([]() -> Result<Interrupter> {
    return Interrupter(progress::InterruptFlag::make_for_this_thread());
  });
}

void Interrupter::interrupt() const noexcept {
  if (flag_) flag_->raise();
}

}  // namespace dts
