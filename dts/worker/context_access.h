// The state behind a Context handle, for the code that makes workers.
#pragma once

#include "dts/context.h"

namespace dts::runtime {

struct ContextAccess {
  static const std::shared_ptr<ContextImpl>& impl_of(const Context& context) {
    return context.impl_;
  }
};

}  // namespace dts::runtime
