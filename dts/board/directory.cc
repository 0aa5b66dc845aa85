#include "dts/board/directory.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace dts::board {

Result<std::string> run_directory() {
  // Not XDG_RUNTIME_DIR: a service and its operator's shell seldom agree on that.
  const char* chosen = secure_getenv("DTS_RUN_DIR");
  const std::string path =
      chosen != nullptr && *chosen != '\0' ? chosen : "/dev/shm/dts-" + std::to_string(geteuid());
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    return error_from_errno("cannot make " + path, errno);
  }
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return error_from_errno(path, errno);
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
      (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return Error{Errc::kNoPermission, path +
                                          " must be a directory that only this user can enter "
                                          "(mode 700); DTS_RUN_DIR picks another"};
  }
  return path;
}

}  // namespace dts::board
