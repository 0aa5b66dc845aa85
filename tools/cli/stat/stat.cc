#include "tools/cli/command.h"

namespace dts::cli {

Command stat_command() {
  return {.name = "stat",
          .summary = "Not built yet",
          .examples = {"dts stat"},
          .run = [](const Arguments&) -> int { throw UsageError("not built yet"); }};
}

}  // namespace dts::cli
