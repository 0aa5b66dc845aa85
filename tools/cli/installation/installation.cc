#include "tools/cli/installation/installation.h"

#include <unistd.h>

namespace dts::cli {
namespace {

std::optional<std::string> find(const char* name, const char* place_in_build) {
  for (const char* place : {".", "../lib/dts", place_in_build}) {
    std::string file = (own_program().parent_path() / place / name).lexically_normal();
    if (access(file.c_str(), R_OK) == 0) return file;
  }
  return std::nullopt;
}

}  // namespace

std::filesystem::path own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::optional<std::string> find_shim() {
  return find("libdts_preload.so", "../../frontends/preload");
}
std::optional<std::string> find_provider() {
  return find("libdts-fi.so", "../../frontends/libfabric");
}

std::string places_searched() {
  return own_program().parent_path().string() + ", nor in ../lib/dts from there";
}

}  // namespace dts::cli
