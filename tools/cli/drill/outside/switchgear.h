// How each kind of fault is put in place and taken away. These calls block.
#pragma once

#include <functional>
#include <memory>

#include "tools/cli/drill/outside/fault.h"

namespace dts::drill {

class Switchgear {
 public:
  virtual ~Switchgear() = default;

  // A slow break keeps asking `give_up`.
  virtual Result<> apply(const std::function<bool()>& give_up) = 0;
  // Also follows an apply() that failed, which may have done half its work.
  virtual Result<> undo() = 0;
};

// Each check changes nothing. Each `prepare` checks again, and notes what undo() has to restore.
Result<> check_commands(const OutsideFault& fault);
Result<std::unique_ptr<Switchgear>> prepare_commands(const OutsideFault& fault);
Result<> check_interface(const OutsideFault& fault);
// No other drill can have the interface while the result lives.
Result<std::unique_ptr<Switchgear>> prepare_interface(const OutsideFault& fault);

}  // namespace dts::drill
