#include "dts/admin/stats/visible_directories.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <memory>
#include <optional>

#include "dts/admin/stats/directory.h"

namespace dts::stats {
namespace {

// What one other user can make root do.
constexpr std::size_t kDirectoriesPerUserMax = 64;
constexpr std::size_t kForeignNamesMax = 1 << 15;

using Listing = std::unique_ptr<DIR, int (*)(DIR*)>;

// Empty, with errno set, unless it is a real directory that only its owner can enter.
std::optional<VisibleDirectory> open_directory(const std::string& path) {
  Fd fd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (!fd || fstat(fd.get(), &status) != 0) return std::nullopt;
  errno = EACCES;
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) return std::nullopt;
  return VisibleDirectory{path, status.st_uid, std::move(fd)};
}

// A directory in /dev/shm counts only under its owner's name.
bool is_named_for_owner(const VisibleDirectory& directory) {
  const std::string usual = usual_directory_of(directory.owner);
  return directory.path == usual || directory.path.starts_with(usual + '.');
}

Result<> visit_others(const std::function<Result<>(const VisibleDirectory&)>& visit) {
  std::map<uid_t, std::size_t> visited;
  for (const std::string parent : {kHostRunDirectory, kSharedMemory}) {
    const Listing entries(opendir(parent.c_str()), closedir);
    if (!entries) continue;
    const bool is_shared = parent == kSharedMemory;
    while (const dirent* entry = readdir(entries.get())) {
      const std::string name = entry->d_name;
      if (is_shared ? !name.starts_with("dts-") : name.starts_with('.')) continue;
      const auto directory = open_directory(parent + name);
      if (!directory || (is_shared && !(directory->is_foreign() && is_named_for_owner(*directory))))
        continue;
      if (is_shared && ++visited[directory->owner] > kDirectoriesPerUserMax) continue;
      if (Result<> done = visit(*directory); !done) return done;
    }
  }
  return {};
}

}  // namespace

bool VisibleDirectory::is_foreign() const { return owner != geteuid(); }

Fd VisibleDirectory::open_file(const std::string& name, int flags, mode_t type) const {
  Fd file(openat(fd.get(), name.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) return {};
  if ((status.st_mode & S_IFMT) == type && status.st_uid == owner) return file;
  file.reset();
  errno = EINVAL;
  return {};
}

Result<> visit_directories(const std::function<Result<>(const VisibleDirectory&)>& visit) {
  const Result<std::vector<std::string>> own = run_directories();
  if (!own) return own.error();
  for (const std::string& path : *own) {
    const auto directory = open_directory(path);
    if (!directory) return error_from_errno("cannot list " + path, errno);
    if (Result<> done = visit(*directory); !done) return done;
  }
  return acts_for_host() ? visit_others(visit) : Result<>();
}

Result<std::vector<std::string>> names_in(const VisibleDirectory& directory) {
  Fd again(openat(directory.fd.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const Listing entries(again ? fdopendir(again.get()) : nullptr, closedir);
  if (!entries) return error_from_errno("cannot list " + directory.path, errno);
  again.release();
  std::vector<std::string> names;
  while (const dirent* entry = readdir(entries.get())) {
    if (directory.is_foreign() && names.size() == kForeignNamesMax) break;
    names.emplace_back(entry->d_name);
  }
  return names;
}

}  // namespace dts::stats
