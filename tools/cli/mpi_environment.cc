#include "tools/cli/mpi_environment.h"

#include <glob.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

#include "base/text.h"
#include "dts/error.h"
#include "tools/cli/installation/installation.h"
#include "tools/cli/process.h"

namespace dts::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::pair<const char*, const char*> kChoices[] = {
    {"FI_PROVIDER", "dts"},
    {"OMPI_MCA_mtl", "ofi"},
    {"OMPI_MCA_osc", "^ucx"},  // Admits Open MPI 4's pt2pt, which Debian excludes and 5 lacks.
    // Open MPI 5's registration cache aborts a job that frees a window's memory before the window.
    // The provider has a cache of its own.
    {"OMPI_MCA_mpi_leave_pinned", "0"},
    {"MPIR_CVAR_CH4_NETMOD", "ofi"}};

bool is_launcher(const std::string& program) {
  const std::string name = fs::path(program).stem();  // As in mpirun.openmpi.
  return name == "mpirun" || name == "mpiexec" || name == "orterun" || name == "srun";
}

// Setting the variable replaces libfabric's own directory, so that goes in too.
void add_provider_directory(const std::string& directory) {
  std::string list = environment("FI_PROVIDER_PATH");
  if ((':' + list + ':').find(':' + directory + ':') != std::string::npos) return;
  glob_t found{};
  if (list.empty() && glob("/usr/{lib/*-linux-*,lib64,lib,local/lib}/libfabric",
                           GLOB_BRACE | GLOB_ONLYDIR, nullptr, &found) == 0) {
    for (const char* other : std::span(found.gl_pathv, found.gl_pathc)) {
      list += (list.empty() ? "" : ":") + std::string(other);
    }
  }
  globfree(&found);
  setenv("FI_PROVIDER_PATH", (list + (list.empty() ? "" : ":") + directory).c_str(), 1);
}

// Open MPI passes only its own variables to other hosts, so it is told to start each rank this way.
void run_ranks_under_dts() {
  const std::string config = environment("DTS_CONFIG");
  const std::string program = own_program();
  for (const std::string& word : {program, config}) {
    if (word.find(' ') == std::string::npos) continue;
    throw Exception({Errc::kConfig, "a launcher cannot pass on " + config::quote(word) +
                                        ", since it has a space; use `mpirun dts run -- PROGRAM`"});
  }
  const std::string agent =
      program + " run" + (config.empty() ? "" : " --config " + config) + " --";
  for (const char* name : {"OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent"}) {
    setenv(name, agent.c_str(), /*replace=*/0);
  }
}

// Open MPI 5's one-sided calls need btl/ofi. Debian excludes it, and 5.0.7 starts it only along
// with pml/ob1, so ob1 is started too, with a priority at which it is never chosen. Open MPI 4
// needs neither, and btl/ofi takes a second to close.
void choose_rank_components() {
  if (std::getenv("OMPI_MCA_orte_hnp_uri") != nullptr) {
    setenv("OMPI_MCA_pml", "cm", /*replace=*/0);
  } else if (const std::string pml = environment("OMPI_MCA_pml"); pml.empty() || pml == "cm") {
    setenv("OMPI_MCA_pml", "^ucx", /*replace=*/1);
    setenv("OMPI_MCA_pml_ob1_priority", "-1", /*replace=*/0);
    setenv("OMPI_MCA_btl", "^uct,openib", /*replace=*/0);
  }
}

}  // namespace

bool is_mpi_job(const std::string& program) {
  return is_launcher(program) ||
         std::ranges::any_of(std::array{"PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return std::getenv(name); });
}

void choose_provider(const std::string& provider, const std::string& program) {
  add_provider_directory(fs::path(provider).parent_path());
  for (const auto& [name, value] : kChoices) setenv(name, value, /*replace=*/0);
  if (is_launcher(program)) {
    run_ranks_under_dts();
  } else {
    choose_rank_components();
  }
}

}  // namespace dts::cli
