#include "tools/cli/doctor/mpi.h"

#include <array>
#include <cstdio>

namespace dts::doctor {
namespace {

// Empty if there is no such command.
std::string output_of(const std::string& command) {
  FILE* const stream = popen(("timeout 60 " + command + " 2>/dev/null </dev/null").c_str(), "re");
  if (stream == nullptr) return {};
  std::string text;
  for (std::array<char, 4096> part;
       const std::size_t size = std::fread(part.data(), 1, part.size(), stream);) {
    text.append(part.data(), size);
  }
  pclose(stream);
  return text;
}

}  // namespace

std::vector<MpiFacts> find_mpi_libraries() {
  std::vector<MpiFacts> found;
  const auto ask = [&](const char* name, const char* command, const char* sign_of_libfabric) {
    const std::string answer = output_of(command);
    if (!answer.empty())
      found.push_back({name, answer.find(sign_of_libfabric) != std::string::npos});
  };
  ask("Open MPI", "env OMPI_MCA_mtl= ompi_info --parsable", "mca:mtl:ofi:");
  ask("MPICH", "mpichversion --device", "ofi");
  return found;
}

}  // namespace dts::doctor
