#include "dts/admin/stats/drains.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "base/fd.h"
#include "dts/admin/stats/directory.h"
#include "dts/admin/stats/visible_directories.h"

namespace dts::stats {
namespace {

constexpr char kDrainsName[] = "drains";
constexpr std::string_view kDrainSuffix = ".drain";  // A path may be named "..".
constexpr mode_t kOpenToRead = 0755;

std::string drains_in(const std::string& directory) { return directory + '/' + kDrainsName; }

std::string drain_file(const std::string& directory, const std::string& path) {
  return drains_in(directory) + '/' + path + std::string(kDrainSuffix);
}

Result<std::vector<std::string>> own_directories() {
  if (acts_for_host()) return std::vector<std::string>{kHostRunDirectory};
  if (const auto made = run_directory(); !made) return made.error();
  return run_directories();
}

Result<> check_serves_everyone(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && status.st_uid == 0 &&
      (status.st_mode & ACCESSPERMS) == kOpenToRead)
    return {};
  return Error{Errc::kNoPermission,
               path + " must be root's and have mode 755, for a drain to hold for every user"};
}

// Whatever the umask is, every user's processes must be able to list it.
Result<> make_directory(const std::string& path) {
  if (mkdir(path.c_str(), kOpenToRead) == 0 ? chmod(path.c_str(), kOpenToRead) == 0
                                            : errno == EEXIST)
    return acts_for_host() ? check_serves_everyone(path) : Result<>();
  return error_from_errno("cannot make " + path, errno);
}

}  // namespace

Result<std::set<std::string>> read_drains(const std::string& run_directory) {
  std::set<std::string> paths;
  for (const std::string& directory : {std::string(kHostRunDirectory), run_directory}) {
    if (directory.empty()) continue;
    const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(drains_in(directory).c_str()),
                                                      closedir);
    if (!entries && (errno == ENOENT || errno == EACCES)) continue;
    if (!entries) return error_from_errno("cannot list the drains in " + directory, errno);
    while (const dirent* entry = readdir(entries.get())) {
      const std::string_view name = entry->d_name;
      if (name.ends_with(kDrainSuffix))
        paths.emplace(name.substr(0, name.size() - kDrainSuffix.size()));
    }
  }
  return paths;
}

Result<> begin_drain(const std::string& path) {
  const auto directories = own_directories();
  if (!directories) return directories.error();
  for (const std::string& directory : *directories) {
    for (const std::string& needed : {directory, drains_in(directory)}) {
      if (Result<> made = make_directory(needed); !made) return made;
    }
    const std::string file = drain_file(directory, path);
    if (!Fd(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR))) {
      return error_from_errno("cannot make " + file, errno);
    }
  }
  return {};
}

Result<bool> end_drain(const std::string& path) {
  const auto directories = own_directories();
  if (!directories) return directories.error();
  bool found = false;
  for (const std::string& directory : *directories) {
    const std::string file = drain_file(directory, path);
    if (unlink(file.c_str()) == 0) {
      found = true;
    } else if (errno != ENOENT) {
      return error_from_errno("cannot remove " + file, errno);
    }
  }
  return found;
}

Result<std::vector<std::string>> find_drains(const std::string& path) {
  std::vector<std::string> found;
  const std::string file = path + std::string(kDrainSuffix);
  const Result<> visited = visit_directories([&](const VisibleDirectory& directory) -> Result<> {
    const Fd drains = directory.open_file(kDrainsName, O_RDONLY, S_IFDIR);
    struct stat status {};
    if (drains && fstatat(drains.get(), file.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
      found.push_back(directory.path);
    }
    return {};
  });
  if (!visited) return visited.error();
  return found;
}

}  // namespace dts::stats
