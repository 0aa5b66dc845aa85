#include "tools/cli/command.h"

namespace dts::cli {

Command doctor_command() {
  return {.name = "doctor",
          .summary = "Not built yet",
          .examples = {"dts doctor"},
          .run = [](const Arguments&) -> int { throw UsageError("not built yet"); }};
}

}  // namespace dts::cli
