#include "tools/cli/command.h"

namespace dts::cli {

Command drill_command() {
  return {.name = "drill",
          .summary = "Not built yet",
          .examples = {"dts drill"},
          .run = [](const Arguments&) -> int { throw UsageError("not built yet"); }};
}

}  // namespace dts::cli
