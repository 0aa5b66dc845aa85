// `dts run`: checks the config, then becomes the program with the shim preloaded.
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/text.h"
#include "frontends/preload/control.h"
#include "tools/cli/command.h"
#include "tools/cli/process.h"
#include "tools/cli/program_file.h"

namespace dts::cli {
namespace {

namespace fs = std::filesystem;

// The exit codes that a shell uses.
constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;

// Beside the command, in an installation's library directory, or in the build tree.
std::string find_shim() {
  const fs::path directory = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* place : {".", "../lib/dts", "../../frontends/preload"}) {
    std::string shim = (directory / place / "libdts_preload.so").lexically_normal();
    if (access(shim.c_str(), R_OK) != 0) continue;
    if (shim.find_first_of(" :") == std::string::npos) return shim;
    throw Exception({Errc::kConfig, "LD_PRELOAD cannot name " + config::quote(shim) +
                                        ", since it has a space or a colon"});
  }
  throw Exception({Errc::kConfig, "cannot find libdts_preload.so in " + directory.string() +
                                      ", nor in ../lib/dts from there"});
}

// The program may change its directory, and so may those that it starts.
void pass_config(const Arguments& arguments) {
  const std::string file = arguments.config_file();
  if (!file.empty()) setenv("DTS_CONFIG", fs::absolute(file).c_str(), 1);
}

// After any others, since a sanitizer's runtime must come first.
void add_preload(const std::string& shim) {
  std::string list = environment("LD_PRELOAD");
  if (list.find("libdts_preload.so") != std::string::npos) return;
  list += (list.empty() ? "" : ":") + shim;
  setenv("LD_PRELOAD", list.c_str(), 1);
}

int run(const Arguments& arguments) {
  const std::vector<std::string>& program = arguments.program();
  if (program.empty()) throw UsageError("PROGRAM is missing");
  arguments.config().value();  // Without a key the program still runs, and the shim says why.
  pass_config(arguments);
  add_preload(find_shim());
  unsetenv(preload::control::kHelperVariable.data());  // Each run has a helper of its own.
  if (const std::string why = why_shim_cannot_reach(program[0]); !why.empty()) {
    print_diagnostic("dts run: " + why + ", so its own connections will stay on plain TCP");
  }

  std::vector<char*> words;
  for (const std::string& word : program) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const int failure = errno;
  print_diagnostic("dts run: " + error_from_errno(config::quote(program[0]), failure).message);
  return failure == ENOENT ? kExitNotFound : kExitCannotRun;
}

}  // namespace

Command run_command() {
  return {
      .name = "run",
      .synopsis = "[OPTIONS] -- PROGRAM [ARGUMENT...]",
      .summary = "Run a socket program over dts, unmodified",
      .details =
          "Its TCP connections to peers that also run this way move to dts; the rest stay on\n"
          "plain TCP. The config needs key_file and preload.subnets. The exit status is the "
          "program's.",
      .examples = {"dts run -- redis-server",
                   "dts run --config dts.yaml -- curl -O http://192.0.2.2/file"},
      .run = run,
      .becomes_program = true,
  };
}

}  // namespace dts::cli
