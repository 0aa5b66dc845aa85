#include "base/units.h"
#include "tools/cli/command.h"
#include "tools/cli/load/server.h"
#include "tools/cli/process.h"

namespace dts::cli {
namespace {

int run(const Arguments& arguments) {
  const load::ServerOptions options{
      .address = arguments.address("listen"),
      .busy_poll = arguments.has("poll"),
      .memory_bytes_max = arguments.size("memory-limit", std::uint64_t{1} << 40),
      .connections_max = arguments.count("connection-limit", 1, 1 << 20),
      .on_listening =
          [](const Address& at) { print_result("listening on " + at.to_string() + '\n'); },
      .on_trouble = [](const std::string& line) { print_diagnostic("dts serve: " + line); },
  };
  raise_descriptor_limit();
  load::serve(arguments.context(), options, catch_stop_signals()).value();
  return 0;
}

}  // namespace

Command serve_command() {
  const load::ServerOptions defaults;
  return {
      .name = "serve",
      .synopsis = "--listen ADDR [OPTIONS]",
      .summary = "Be the peer for `dts bench` and `dts drill`",
      .details = "Prints \"listening on ADDR\" when ready, and serves until SIGINT or SIGTERM.",
      .flags =
          {
              {"listen", "ADDR", "HOST:PORT, or :PORT for every address; port 0 picks one"},
              {"poll", "", "never sleep"},
              {"memory-limit", "BYTES", "for the buffers of all loads together",
               config::format_size(defaults.memory_bytes_max)},
              {"connection-limit", "N", "connections served at once",
               std::to_string(defaults.connections_max)},
          },
      .examples = {"dts serve --listen :7471", "dts serve --listen '[::1]:0' --poll"},
      .run = run,
  };
}

}  // namespace dts::cli
