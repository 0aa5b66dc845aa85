#include "tools/cli/command.h"

namespace dts::cli {
namespace {

int run(const Arguments& arguments) {
  generate_key_file(arguments.text("FILE")).value();
  return 0;
}

}  // namespace

Command keygen_command() {
  return {
      .name = "keygen",
      .synopsis = "FILE",
      .summary = "Write a new random key, for the config's key_file",
      .details = "Only its owner can read the file, and an existing one is never replaced.",
      .operands = {"FILE"},
      .examples = {"dts keygen /etc/dts/key"},
      .run = run,
  };
}

}  // namespace dts::cli
