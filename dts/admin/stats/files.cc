#include "dts/admin/stats/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <chrono>
#include <csignal>
#include <map>
#include <memory>
#include <string_view>
#include <thread>

namespace dts::stats {
namespace {

constexpr std::string_view kStatsFileSuffix = ".board";
constexpr int kClaimsMax = 50;
constexpr std::chrono::milliseconds kClaimPause{2};

// Each is a lock on one byte.
enum class Lock : std::uint8_t {
  kLife,     // Held by the owner once the stats file can be read.
  kCustody,  // Held by the owner from the start, or by whoever is removing the file.
};

struct flock range_of(Lock lock) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(lock), .l_len = 1};
}

bool take(const Fd& file, Lock lock) {
  struct flock range = range_of(lock);
  return fcntl(file.get(), F_OFD_SETLK, &range) == 0;
}

bool is_held(const Fd& file, Lock lock) {
  struct flock range = range_of(lock);
  return fcntl(file.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

// Every pid that has a file, with the paths of its sockets.
using Owners = std::map<pid_t, std::vector<std::string>>;

Result<Owners> list(const std::string& directory) {
  struct Close {
    void operator()(DIR* open) const { closedir(open); }
  };
  const std::unique_ptr<DIR, Close> entries(opendir(directory.c_str()));
  if (!entries) return error_from_errno("cannot list " + directory, errno);
  Owners owners;
  while (const dirent* entry = readdir(entries.get())) {
    const std::string_view name = entry->d_name;
    pid_t pid = 0;
    const std::string_view rest = std::from_chars(name.begin(), name.end(), pid).ptr;
    if (pid <= 0) continue;
    if (rest == kStatsFileSuffix) {
      owners.try_emplace(pid);
    } else if (rest.starts_with('.') && rest.ends_with(".sock")) {
      owners[pid].push_back(directory + '/' + entry->d_name);
    }
  }
  return owners;
}

void remove_all(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) unlink(path.c_str());
}

// Returns whether the process lives.
bool clear_if_dead(const std::string& path, pid_t pid, const std::vector<std::string>& sockets) {
  constexpr int kFlags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  Fd stats_file(open(path.c_str(), O_RDWR | kFlags));
  // In a sandbox, a reader can still tell who lives, though it can remove nothing.
  if (!stats_file && errno == EROFS) stats_file.reset(open(path.c_str(), O_RDONLY | kFlags));
  if (!stats_file) {
    if (errno == ENOENT && kill(pid, 0) != 0 && errno == ESRCH) remove_all(sockets);
    return false;
  }
  if (is_held(stats_file, Lock::kLife)) return true;
  // The stats file goes last: while it is there, no new process with this pid has made a socket.
  if (take(stats_file, Lock::kCustody) && is_linked(stats_file)) {
    remove_all(sockets);
    unlink(path.c_str());
  }
  return false;
}

}  // namespace

std::string stats_file_name(pid_t pid) {
  return std::to_string(pid) + std::string(kStatsFileSuffix);
}

std::string stats_file_path(const std::string& directory, pid_t pid) {
  return directory + '/' + stats_file_name(pid);
}

pid_t pid_of_stats_file(std::string_view name) {
  pid_t pid = 0;
  std::from_chars(name.begin(), name.end(), pid);
  return pid > 0 && name == stats_file_name(pid) ? pid : 0;
}

bool is_announced(const Fd& stats_file) { return is_held(stats_file, Lock::kLife); }

Result<Fd> claim_stats_file(const std::string& directory) {
  const std::string path = stats_file_path(directory, getpid());
  // A sweep elsewhere may be removing an old file of this name, or take the new one for dead.
  for (int claim = 0; claim < kClaimsMax; ++claim) {
    if (const auto live = sweep(directory); !live) return live.error();
    Fd stats_file(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!stats_file && errno != EEXIST) return error_from_errno("cannot make " + path, errno);
    if (stats_file && take(stats_file, Lock::kCustody) && is_linked(stats_file)) return stats_file;
    std::this_thread::sleep_for(kClaimPause);
  }
  return Error{Errc::kSystem, "cannot claim " + path +
                                  "; if another container shares the directory, set DTS_RUN_DIR"};
}

Result<> announce(const Fd& stats_file) {
  if (!take(stats_file, Lock::kLife)) return error_from_errno("cannot lock the stats file", errno);
  return {};
}

bool is_linked(const Fd& stats_file) {
  struct stat status {};
  return fstat(stats_file.get(), &status) == 0 && status.st_nlink > 0;
}

void retire_stats_file(const std::string& directory, const Fd& stats_file) {
  if (!is_linked(stats_file)) return;
  if (auto owners = list(directory)) remove_all((*owners)[getpid()]);
  unlink(stats_file_path(directory, getpid()).c_str());
}

Result<std::vector<pid_t>> sweep(const std::string& directory) {
  const Result<Owners> owners = list(directory);
  if (!owners) return owners.error();
  std::vector<pid_t> live;
  for (const auto& [pid, sockets] : *owners) {
    if (clear_if_dead(stats_file_path(directory, pid), pid, sockets)) live.push_back(pid);
  }
  return live;
}

}  // namespace dts::stats
