#include "dts/admin/stats/stats_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <atomic>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <mutex>

#include "dts/admin/stats/directory.h"
#include "dts/admin/stats/files.h"

namespace dts::stats {
namespace {

constexpr std::uint32_t kGrowthRows = 32;
constexpr std::size_t kMappedBytes = layout::offset_of_row(layout::kRowsMax);
static_assert(layout::kRowsMax % kGrowthRows == 0);

struct Registry {
  std::mutex mutex;  // Also guards each stats file's free rows. It is held across fork().
  std::vector<std::shared_ptr<StatsFile>>
      stats_files;  // One, unless the run directory has changed.
};

// Never destroyed, since workers may run on while the process exits.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

void store(std::uint64_t& word, std::uint64_t value,
           std::memory_order order = std::memory_order_relaxed) {
  std::atomic_ref(word).store(value, order);
}

}  // namespace

Result<std::shared_ptr<StatsFile>> StatsFile::of_process() {
  static const bool hooked =
      pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); },
                     after_fork_in_child) == 0 &&
      std::atexit(retire) == 0;
  if (!hooked)
    return Error{Errc::kExhausted, "cannot register the stats file's fork and exit handlers"};

  const std::lock_guard lock(registry().mutex);
  auto& stats_files = registry().stats_files;
  std::erase_if(stats_files, [](const auto& stats_file) {
    return stats_file.use_count() == 1 && !is_linked(stats_file->file_);
  });
  for (const auto& stats_file : stats_files) {
    if (is_linked(stats_file->file_) && is_run_directory(stats_file->directory_)) return stats_file;
  }
  const Result<std::string> directory = run_directory();
  if (!directory) return directory.error();
  Result<Fd> file = claim_stats_file(*directory);
  if (!file) return file.error();
  auto stats_file = std::make_shared<StatsFile>(*directory, std::move(*file));
  if (const Result<> started = stats_file->start(); !started) {
    retire_stats_file(*directory, stats_file->file_);
    return started.error();
  }
  stats_files.push_back(stats_file);
  return stats_file;
}

StatsFile::StatsFile(std::string directory, Fd file)
    : directory_(std::move(directory)), file_(std::move(file)) {}

StatsFile::~StatsFile() {
  if (memory_ != nullptr) munmap(memory_, kMappedBytes);
  if (user_totals_ != nullptr) munmap(user_totals_, sizeof(UserTotals));
}

Result<> StatsFile::map_user_totals() {
  const std::string path = directory_ + '/' + UserTotals::kFileName;
  const Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR));
  if (!file) return error_from_errno("cannot make " + path, errno);
  if (const int failure = posix_fallocate(file.get(), 0, sizeof(UserTotals))) {
    return error_from_errno("no room for " + path, failure);
  }
  void* memory =
      mmap(nullptr, sizeof(UserTotals), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return error_from_errno("cannot map " + path, errno);
  user_totals_ = static_cast<UserTotals*>(memory);
  return {};
}

Result<> StatsFile::start() {
  if (Result<> grown = grow(); !grown) return grown;
  if (Result<> mapped = map_user_totals(); !mapped) return mapped;
  void* memory = mmap(nullptr, kMappedBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (memory == MAP_FAILED)
    return error_from_errno("cannot map a stats file in " + directory_, errno);
  memory_ = static_cast<std::byte*>(memory);
  auto* header = new (memory) layout::Header{layout::kMagic, layout::kVersion};
  std::string_view(program_invocation_short_name)
      .copy(header->name.data(), header->name.size() - 1);
  return announce(file_);
}

// The space is allocated now, because a store into a hole of a full file system is a SIGBUS.
Result<> StatsFile::grow() {
  const std::size_t from = rows_ == 0 ? 0 : layout::offset_of_row(rows_);
  const std::size_t to = layout::offset_of_row(rows_ + kGrowthRows);
  rlimit limit{};  // Growing the file past this limit would raise SIGXFSZ.
  int failure = EFBIG;
  if (to <= kMappedBytes && getrlimit(RLIMIT_FSIZE, &limit) == 0 && to <= limit.rlim_cur) {
    failure = posix_fallocate(file_.get(), static_cast<off_t>(from), static_cast<off_t>(to - from));
  }
  if (failure != 0) return error_from_errno("no room for a stats file in " + directory_, failure);
  free_rows_.reserve(rows_ + kGrowthRows);  // So that give_back() needs no memory.
  rows_ += kGrowthRows;
  for (std::uint32_t i = 1; i <= kGrowthRows; ++i) free_rows_.push_back(rows_ - i);
  return {};
}

// The descriptor and the mapping each keep the parent's locks, and would outlive the parent.
void StatsFile::after_fork_in_child() {
  for (const auto& stats_file : registry().stats_files) {
    if (stats_file->memory_ != nullptr)
      munmap(std::exchange(stats_file->memory_, nullptr), kMappedBytes);
    stats_file->file_.reset();
  }
  registry().mutex.unlock();
}

void StatsFile::retire() {
  const std::lock_guard lock(registry().mutex);
  for (const auto& stats_file : registry().stats_files)
    retire_stats_file(stats_file->directory_, stats_file->file_);
}

std::optional<std::uint32_t> StatsFile::take_row() {
  const std::lock_guard lock(registry().mutex);
  if (memory_ == nullptr || (free_rows_.empty() && !grow())) return std::nullopt;
  const std::uint32_t row = free_rows_.back();
  free_rows_.pop_back();
  return row;
}

void StatsFile::give_back(std::uint32_t row) {
  write(row, {});
  const std::lock_guard lock(registry().mutex);
  free_rows_.push_back(row);
}

layout::Row& StatsFile::row_at(std::uint32_t row) {
  return *reinterpret_cast<layout::Row*>(memory_ + layout::offset_of_row(row));
}

void StatsFile::write(std::uint32_t row, const layout::Record& record) {
  if (memory_ == nullptr) return;
  layout::Row& target = row_at(row);
  const auto words = std::bit_cast<decltype(target.words)>(record);
  const std::uint64_t sequence = target.sequence;
  store(target.sequence, sequence + 1);
  std::atomic_thread_fence(std::memory_order_release);
  for (std::size_t i = 0; i < words.size(); ++i) store(target.words[i], words[i]);
  store(target.sequence, sequence + 2, std::memory_order_release);
}

void StatsFile::stamp(std::uint32_t row, std::int64_t at) {
  static_assert(offsetof(layout::Record, at) == 0);
  if (memory_ != nullptr) store(row_at(row).words[0], static_cast<std::uint64_t>(at));
}

void StatsFile::set_program(pid_t program) {
  if (memory_ != nullptr) store(reinterpret_cast<layout::Header*>(memory_)->program, program);
}

void StatsFile::add(const Totals& growth) {
  if (memory_ == nullptr) return;
  add_atomically(reinterpret_cast<layout::Header*>(memory_)->totals, growth);
  add_atomically(user_totals_->totals, growth);
}

void StatsFile::add_stall(Duration stall) {
  if (memory_ != nullptr) user_totals_->add_stall(stall);
}

void StatsFile::add_bytes(std::string_view path, std::uint64_t bytes) {
  if (memory_ != nullptr && bytes != 0) user_totals_->add_bytes(path, bytes);
}

void StatsFile::set_keys(const KeyStatus& keys) {
  if (memory_ == nullptr) return;
  layout::Header& header = *reinterpret_cast<layout::Header*>(memory_);
  for (std::size_t i = 0; i < keys.ids.size(); ++i) store(header.keys.ids[i], keys.ids[i]);
  store(header.keys.is_stale, keys.is_stale);
}

}  // namespace dts::stats
