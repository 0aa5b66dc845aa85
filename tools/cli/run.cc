// `dts run`: checks the config, then becomes the program with the shim and the libfabric provider.
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/text.h"
#include "frontends/preload/control.h"
#include "tools/cli/command.h"
#include "tools/cli/installation/installation.h"
#include "tools/cli/mpi_environment.h"
#include "tools/cli/process.h"
#include "tools/cli/program_file.h"

namespace dts::cli {
namespace {

namespace fs = std::filesystem;

// The exit codes that a shell uses.
constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;

std::string require(const std::optional<std::string>& file, const char* name) {
  if (file) return *file;
  throw Exception({Errc::kConfig, std::string("cannot find ") + name + " in " + places_searched()});
}

// The program may change its directory, and so may those that it starts.
void pass_config(const Arguments& arguments) {
  const std::string file = arguments.config_file();
  if (!file.empty()) setenv("DTS_CONFIG", fs::absolute(file).c_str(), 1);
}

// After any others, since a sanitizer's runtime must come first.
void add_preload(const std::string& shim) {
  if (shim.find_first_of(" :") != std::string::npos) {
    throw Exception({Errc::kConfig, "LD_PRELOAD cannot name " + config::quote(shim) +
                                        ", since it has a space or a colon"});
  }
  std::string list = environment("LD_PRELOAD");
  if (list.find("libdts_preload.so") != std::string::npos) return;
  list += (list.empty() ? "" : ":") + shim;
  setenv("LD_PRELOAD", list.c_str(), 1);
}

void load_shim(const std::string& program) {
  add_preload(require(find_shim(), "libdts_preload.so"));
  unsetenv(preload::control::kHelperVariable.data());  // Each run has a helper of its own.
  if (const std::string why = why_shim_cannot_reach(program); !why.empty()) {
    print_diagnostic("dts run: " + why + ", so its own connections will stay on plain TCP");
  }
}

int run(const Arguments& arguments) {
  const std::vector<std::string>& program = arguments.program();
  if (program.empty()) throw UsageError("PROGRAM is missing");
  // Without a key the program still runs, and the shim says why.
  const Config config = arguments.config().value();
  pass_config(arguments);
  const bool is_mpi = is_mpi_job(program[0]);
  const std::optional<std::string> provider = find_provider();
  if (is_mpi || provider) choose_provider(require(provider, "libdts-fi.so"), program[0]);
  // With no subnets the shim would only warn, once for each rank.
  if (!is_mpi || !config.preload.subnets.empty()) load_shim(program[0]);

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
      .summary = "Run a socket or MPI program over dts, unmodified",
      .details =
          "Its TCP connections to peers that also run this way move to dts; the rest stay on\n"
          "plain TCP. For that, the config needs key_file and preload.subnets. MPI and libfabric\n"
          "programs use the dts provider, which needs neither. The exit status is the program's.",
      .examples = {"dts run -- redis-server",
                   "dts run --config dts.yaml -- curl -O http://192.0.2.2/file",
                   "dts run -- mpirun --host one,two ./app"},
      .run = run,
      .becomes_program = true,
  };
}

}  // namespace dts::cli
