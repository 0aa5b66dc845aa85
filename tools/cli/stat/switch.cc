#include "tools/cli/command.h"

namespace dts::cli {

Command switch_command() {
  return {.name = "switch",
          .summary = "Not built yet",
          .examples = {"dts switch"},
          .run = [](const Arguments&) -> int { throw UsageError("not built yet"); }};
}

}  // namespace dts::cli
