// The exit codes of `dts drill`.
#pragma once

#include "tools/cli/command.h"
#include "tools/cli/drill/outcome.h"

namespace dts::drill {

inline constexpr int kExitRefused = cli::kExitUsage;
inline constexpr int kExitAborted = 3;
inline constexpr int kExitInconclusive = 4;

inline int exit_code_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::kPass:
      return 0;
    case Verdict::kInconclusive:
      return kExitInconclusive;
    case Verdict::kAborted:
      return kExitAborted;
    case Verdict::kFail:
      break;
  }
  return cli::kExitFailure;
}

}  // namespace dts::drill
