#include "dts/admin/stats/directory.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>

namespace dts::stats {
namespace {

// Empty if the user has chosen none.
std::string chosen_path() {
  const char* chosen = secure_getenv("DTS_RUN_DIR");
  return chosen != nullptr ? chosen : "";
}

std::string usual_path() { return usual_directory_of(geteuid()); }

bool is_private(const struct stat& status) {
  return S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

bool is_private(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && is_private(status);
}

Result<std::string> make_private(const std::string& path) {
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    return error_from_errno("cannot make " + path, errno);
  }
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return error_from_errno(path, errno);
  if (!is_private(status)) {
    return Error{Errc::kNoPermission, path +
                                          " must be a directory that only this user can enter "
                                          "(mode 700); DTS_RUN_DIR picks another"};
  }
  return path;
}

// This user's directories whose names are the usual one with a suffix.
Result<std::vector<std::string>> list_alternatives() {
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(kSharedMemory), closedir);
  if (!entries) return error_from_errno(std::string("cannot list ") + kSharedMemory, errno);
  const std::string prefix = usual_path() + '.';
  std::vector<std::string> paths;
  while (const dirent* entry = readdir(entries.get())) {
    std::string path = std::string(kSharedMemory) + entry->d_name;
    if (path.starts_with(prefix) && is_private(path)) paths.push_back(std::move(path));
  }
  return paths;
}

}  // namespace

std::string usual_directory_of(uid_t user) {
  return kSharedMemory + ("dts-" + std::to_string(user));
}

bool acts_for_host() { return geteuid() == 0 && chosen_path().empty(); }

Result<std::string> run_directory() {
  if (const std::string chosen = chosen_path(); !chosen.empty()) return make_private(chosen);
  if (Result<std::string> usual = make_private(usual_path())) return usual;
  const auto alternatives = list_alternatives();
  if (!alternatives) return alternatives.error();
  if (!alternatives->empty()) return alternatives->front();
  std::string path = usual_path() + ".XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    return error_from_errno(std::string("cannot make a directory in ") + kSharedMemory, errno);
  }
  return path;
}

Result<std::vector<std::string>> run_directories() {
  if (const std::string chosen = chosen_path(); !chosen.empty()) {
    const Result<std::string> path = make_private(chosen);
    if (!path) return path.error();
    return std::vector{*path};
  }
  auto paths = list_alternatives();
  // Where /dev/shm may not be listed, as with mode 1733, run_directory() makes no alternative.
  if (paths.code() == Errc::kNoPermission) paths = std::vector<std::string>();
  if (paths && is_private(usual_path())) paths->push_back(usual_path());
  return paths;
}

bool is_run_directory(const std::string& path) {
  const std::string chosen = chosen_path();
  const bool is_named_so = chosen.empty()
                               ? path == usual_path() || path.starts_with(usual_path() + '.')
                               : path == chosen;
  return is_named_so && is_private(path);
}

}  // namespace dts::stats
