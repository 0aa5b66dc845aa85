#include "tools/cli/drill/command/report_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <random>
#include <tuple>

#include "base/fd.h"
#include "tools/cli/process.h"

namespace dts::drill {
namespace {

namespace fs = std::filesystem;

constexpr int kLinksMax = 40;  // As in the kernel.
constexpr mode_t kNewFileMode = 0666;
// O_NONBLOCK turns a FIFO with no reader from a hang into an error.
constexpr int kWriteFlags = O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;

// In a sticky directory such as /tmp, another user's file cannot be replaced, and another user's
// link may have been put there to make the report overwrite some other file.
bool is_another_users(const fs::path& path) {
  struct stat entry {};
  struct stat parent {};
  return lstat(path.c_str(), &entry) == 0 && stat(path.parent_path().c_str(), &parent) == 0 &&
         (parent.st_mode & S_ISVTX) != 0 && entry.st_uid != geteuid() &&
         !(S_ISLNK(entry.st_mode) && entry.st_uid == parent.st_uid);
}

bool is_mount_point(const fs::path& path) {
  struct statx status {};
  return statx(AT_FDCWD, path.c_str(), 0, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

// A new file beside `target`, which is removed again unless it is put in the target's place.
class Temporary {
 public:
  explicit Temporary(const fs::path& target) : target_(target) {}
  Temporary(const Temporary&) = delete;
  ~Temporary() {
    if (!path_.empty()) unlink(path_.c_str());
  }

  // Each returns 0 or an errno.
  int fill(std::string_view text, const std::optional<struct stat>& earlier) {
    fs::path path = target_.parent_path() / (".dts-" + std::to_string(std::random_device()()));
    // Not mkstemp(), whose mode ignores the umask.
    Fd file(open(path.c_str(), kWriteFlags | O_CREAT | O_EXCL,
                 earlier ? S_IRUSR | S_IWUSR : kNewFileMode));
    if (!file) return errno;
    path_ = std::move(path);
    if (earlier) {
      // Either fchown() may fail: only a member of the group may keep it, and only root may keep
      // another user as the owner.
      std::ignore = fchown(file.get(), -1, earlier->st_gid);
      if (fchmod(file.get(), earlier->st_mode & ACCESSPERMS) != 0) return errno;
      std::ignore = fchown(file.get(), earlier->st_uid, -1);
    }
    // Some file systems report a full disk only at fsync().
    return cli::write_all(file.get(), text) && fsync(file.get()) == 0 ? 0 : errno;
  }

  int put_in_place() {
    if (rename(path_.c_str(), target_.c_str()) != 0) return errno;
    path_.clear();
    return 0;
  }

 private:
  const fs::path& target_;
  fs::path path_;
};

}  // namespace

Result<ReportFile> ReportFile::find(const std::string& path) {
  ReportFile file(path);
  if (struct stat status{}; stat(path.c_str(), &status) == 0) {
    file.earlier_ = status;
  } else if (errno != ENOENT) {
    return file.failure(errno);
  }
  if (const Result<> followed = file.follow_links(); !followed) return followed.error();
  return file;
}

// Not realpath(), which fails on a link to a file that is yet to be made, and which would turn
// /dev/stdout into the name of the file that standard output is writing.
Result<> ReportFile::follow_links() {
  std::error_code error;
  fs::path path = fs::absolute(name_, error);
  for (int links = 0; links <= kLinksMax && !error; ++links) {
    const fs::path directory = fs::canonical(path.parent_path(), error);
    if (error) break;
    const std::string name = path.filename();
    target_ = directory / name;
    std::error_code ignored;
    if (directory == fs::canonical("/proc/self/fd", ignored)) {
      std::from_chars(name.data(), name.data() + name.size(), descriptor_.emplace(-1));
      return {};
    }
    if (!fs::is_symlink(target_, ignored)) return {};
    if (is_another_users(target_)) return failure(EACCES);
    path = directory / fs::read_symlink(target_, error);
  }
  return failure(error ? error.value() : ELOOP);
}

bool ReportFile::would_replace(const std::string& path) const {
  if (!is_replaced()) return false;
  std::error_code ignored;
  if (fs::equivalent(target_, path, ignored)) return true;
  const Result<ReportFile> other = find(path);
  return other && other->target_ == target_;
}

Result<> ReportFile::check() const {
  if (descriptor_) return cli::is_open_for_writing(*descriptor_) ? Result<>() : failure(EBADF);
  if (is_replaced()) {
    if (Result<> replaceable = check_replaceable(); !replaceable) return replaceable;
    // Writing one byte detects a disk that is already full.
    const int error_number = Temporary(target_).fill("\n", earlier_);
    return error_number == 0 ? Result<>() : failure(error_number);
  }
  // Opening a FIFO and closing it again would give its reader an end of file.
  const bool writable = S_ISFIFO(earlier_->st_mode) ? access(name_.c_str(), W_OK) == 0
                                                    : bool(Fd(open(name_.c_str(), kWriteFlags)));
  return writable ? Result<>() : failure(errno);
}

Result<> ReportFile::check_replaceable() const {
  if (!earlier_) return {};
  // A rename would succeed on a file that its owner has made read-only.
  if (access(target_.c_str(), W_OK) != 0) return failure(errno);
  if (is_another_users(target_)) return failure(EACCES);
  if (is_mount_point(target_)) {
    return Error{Errc::kSystem, "cannot write " + name_ +
                                    ": a mount point cannot be replaced; mount its directory"};
  }
  return {};
}

Result<> ReportFile::write(std::string_view text) const {
  if (is_replaced()) {
    if (Result<> replaceable = check_replaceable(); !replaceable) return replaceable;
    Temporary temporary(target_);
    int error_number = temporary.fill(text, earlier_);
    if (error_number == 0) error_number = temporary.put_in_place();
    return error_number == 0 ? Result<>() : failure(error_number);
  }
  // Opening /dev/stdout anew would start at another offset than the summary that follows.
  Fd file(descriptor_ ? dup(*descriptor_) : open(name_.c_str(), kWriteFlags));
  if (!file || !cli::write_all(file.get(), text) || close(file.release()) != 0) {
    return failure(errno);
  }
  return {};
}

Error ReportFile::failure(int error_number) const {
  return error_from_errno("cannot write " + name_, error_number);
}

}  // namespace dts::drill
