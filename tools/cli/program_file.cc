#include "tools/cli/program_file.h"

#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/text.h"
#include "tools/cli/process.h"

namespace dts::cli {
namespace {

constexpr int kInterpretersMax = 4;  // As deep as the kernel follows scripts.

std::string find_in_path(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  std::istringstream directories(environment("PATH"));
  for (std::string directory; std::getline(directories, directory, ':');) {
    std::string path = std::filesystem::path(directory) / name;
    std::error_code ignored;
    if (access(path.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(path, ignored)) {
      return path;
    }
  }
  return {};
}

// Zeros past the end of the file.
template <typename T>
T read_at(std::ifstream& file, std::uint64_t offset) {
  T value{};
  file.clear();
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

bool has_loader(std::ifstream& file, const ElfW(Ehdr) & header) {
  for (std::size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = read_at<ElfW(Phdr)>(file, header.e_phoff + i * header.e_phentsize);
    if (segment.p_type == PT_INTERP) return true;
  }
  return false;
}

// Go's linker makes this section even in a stripped program.
bool is_go(std::ifstream& file, const ElfW(Ehdr) & header) {
  constexpr auto kName = std::to_array(".go.buildinfo");
  const auto section = [&](std::size_t i) {
    return read_at<ElfW(Shdr)>(file, header.e_shoff + i * header.e_shentsize);
  };
  const std::uint64_t names = section(header.e_shstrndx).sh_offset;
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    if (read_at<std::array<char, kName.size()>>(file, names + section(i).sh_name) == kName)
      return true;
  }
  return false;
}

// The loader ignores LD_PRELOAD for such a program.
bool gains_privileges(const std::string& path, const struct stat& status) {
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

std::string judge(const std::string& path, int interpreters_left) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  std::ifstream file(path, std::ios::binary);
  const auto start = read_at<std::array<char, 256>>(file, 0);
  const std::string_view text(start.data(), start.size());
  if (text.starts_with("#!")) {
    std::string interpreter;
    std::istringstream(std::string(text.substr(2))) >> interpreter;
    return interpreters_left > 0 ? judge(interpreter, interpreters_left - 1) : "";
  }
  const std::string name = config::quote(std::filesystem::path(path).filename().string());
  if (gains_privileges(path, status)) return name + " is set-uid, set-gid or has file capabilities";
  if (!text.starts_with(ELFMAG)) return {};
  const auto header = read_at<ElfW(Ehdr)>(file, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return name + " is a 32-bit program";
  if (is_go(file, header)) return name + " is a Go program, which does not use libc's sockets";
  return has_loader(file, header) ? "" : name + " is statically linked";
}

}  // namespace

std::string why_shim_cannot_reach(const std::string& name) {
  return judge(find_in_path(name), kInterpretersMax);
}

}  // namespace dts::cli
