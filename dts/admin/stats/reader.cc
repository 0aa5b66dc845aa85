#include "dts/admin/stats/reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstring>
#include <map>
#include <span>
#include <thread>

#include "dts/admin/stats/files.h"
#include "dts/admin/stats/record.h"
#include "dts/admin/stats/visible_directories.h"

// Stats files are read with pread(), since a mapping of a file that is then truncated is a SIGBUS.
namespace dts::stats {
namespace {

constexpr std::size_t kBatchRows = 64;
constexpr int kTriesMax = 20;
// How often to pause for a writer that was preempted in the middle of a row. A writer that was
// stopped there never finishes.
constexpr int kPausesMax = 50;
constexpr std::chrono::milliseconds kPause{1};

// Returns how many whole items there were.
template <typename T>
std::size_t read_at(const Fd& file, std::size_t offset, std::span<T> items) {
  std::atomic_thread_fence(std::memory_order_acquire);
  const ssize_t got =
      pread(file.get(), items.data(), items.size_bytes(), static_cast<off_t>(offset));
  return got < 0 ? 0 : static_cast<std::size_t>(got) / sizeof(T);
}

// What is left of the work that one other user's files may cause.
struct Allowance {
  std::size_t files = 4096;
  std::size_t rows = 2 * layout::kRowsMax;
  int pauses = 4 * kPausesMax;
};

class StatsFileReader {
 public:
  // `allowance` is null for this user's own files.
  StatsFileReader(const VisibleDirectory& directory, pid_t pid, Allowance* allowance)
      : directory_(directory),
        allowance_(allowance),
        path_(stats_file_path(directory.path, pid)),
        snapshot_{.process = {.pid = pid, .user = directory.owner, .directory = directory.path},
                  .at = Clock::now()} {}

  // False if the process has just gone.
  bool read_header() {
    file_ = directory_.open_file(stats_file_name(snapshot_.process.pid), O_RDONLY, S_IFREG);
    if (directory_.is_foreign() && !(file_ && is_announced(file_))) return false;
    if (!file_) {
      if (errno == ENOENT) return false;
      snapshot_.problem = error_from_errno(path_, errno);
      return true;
    }
    const std::optional<layout::Header> header = steady_header();
    if (!header || header->magic != layout::kMagic) {
      snapshot_.problem = {Errc::kProtocol, path_ + " is damaged"};
      return true;
    }
    snapshot_.process.name.assign(header->name.data(),
                                  strnlen(header->name.data(), header->name.size()));
    if (header->version == layout::kVersion) {
      snapshot_.totals = header->totals;
      snapshot_.keys = header->keys;
      snapshot_.process.program = static_cast<pid_t>(header->program);
    } else {
      snapshot_.problem = {Errc::kUnsupported,
                           "its counters are of version " + std::to_string(header->version) +
                               " and this dts reads version " + std::to_string(layout::kVersion) +
                               "; use the dts command that came with its library"};
    }
    return true;
  }

  void read_rows() {
    if (snapshot_.problem.code != Errc::kOk) return;
    std::vector<std::size_t> changing;
    for (std::size_t first = 0; first < layout::kRowsMax; first += kBatchRows) {
      if (read_batch(first, kBatchRows, changing) < kBatchRows) break;
    }
    // Bounded in all, however many rows a damaged file leaves unfinished.
    changing.resize(std::min(changing.size(), kBatchRows * kBatchRows));
    for (int pause = 0; pause < kPausesMax && !changing.empty(); ++pause) {
      if (pause > 0 && allowance_ != nullptr && allowance_->pauses-- <= 0) break;
      if (pause > 0) std::this_thread::sleep_for(kPause);
      for (const std::size_t row : std::exchange(changing, {})) read_batch(row, 1, changing);
    }
    finish();
  }

  Snapshot& snapshot() { return snapshot_; }

 private:
  // The copy is not atomic, so a counter is trusted once two copies agree.
  std::optional<layout::Header> steady_header() const {
    layout::Header header{};
    for (int tries = 0; tries < kTriesMax; ++tries) {
      const Totals before = header.totals;
      if (read_at(file_, 0, std::span<layout::Header>(&header, 1)) == 0) return std::nullopt;
      if (tries > 0 && header.totals == before) break;
    }
    return header;
  }

  // The bytes of one copy are read in no fixed order, so the sequence numbers are taken from a copy
  // made before it and one made after it.
  std::size_t read_batch(std::size_t first, std::size_t count, std::vector<std::size_t>& changing) {
    if (allowance_ != nullptr) count = std::min(count, allowance_->rows);
    for (std::vector<layout::Row>& copy : copies_) {
      copy.resize(count);
      count = read_at(file_, layout::offset_of_row(first), std::span(copy));
    }
    if (allowance_ != nullptr) allowance_->rows -= count;
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint64_t sequence = copies_[0][i].sequence;
      if (sequence % 2 == 0 && sequence == copies_[2][i].sequence) {
        accept(std::bit_cast<layout::Record>(copies_[1][i].words));
      } else {
        changing.push_back(first + i);
      }
    }
    return count;
  }

  void accept(const layout::Record& record) {
    if (record.kind == layout::Kind::kWorker && record.at >= 0) {
      beats_[record.worker] = TimePoint(Duration(record.at));
    } else if (std::optional<Connection> connection = decode(record)) {
      snapshot_.connections.push_back(std::move(*connection));
    } else if (std::optional<Socket> socket = decode_socket(record)) {
      if (socket->connection == 0) {
        snapshot_.plain.push_back(std::move(*socket));
      } else {
        carried_[socket->connection].push_back(std::move(*socket));
      }
    }
  }

  void finish() {
    snapshot_.workers = beats_.size();
    auto& connections = snapshot_.connections;
    std::ranges::sort(connections, {},
                      [](const Connection& c) { return std::pair(c.worker, c.id); });
    std::ranges::sort(snapshot_.plain, {}, &Socket::descriptor);
    for (Connection& connection : connections) {
      const auto beat = beats_.find(connection.worker);
      const TimePoint polled_at = beat != beats_.end() ? beat->second : connection.published_at;
      connection.info.since_last_poll = std::max(snapshot_.at - polled_at, Duration::zero());
    }
    // These were open throughout, so connections that come and go are not taken for missing.
    const std::optional<layout::Header> header = steady_header();
    const std::uint64_t opened = snapshot_.totals.opened;
    const std::uint64_t lasting = header ? opened - std::min(opened, header->totals.closed) : 0;
    snapshot_.unlisted = lasting - std::min<std::uint64_t>(lasting, connections.size());
    list_each_socket();
  }

  void list_each_socket() {
    std::vector<Connection> listed;
    for (Connection& connection : snapshot_.connections) {
      // Taken, so that rows with one id cannot multiply the list.
      std::vector<Socket> sockets = std::exchange(carried_[connection.id], {});
      if (sockets.empty()) listed.push_back(connection);
      std::ranges::sort(sockets, {},
                        [](const Socket& s) { return std::pair(s.pid, s.descriptor); });
      for (const Socket& socket : sockets) {
        connection.info.peer = socket.peer;
        connection.socket = socket;
        listed.push_back(connection);
      }
    }
    snapshot_.connections = std::move(listed);
  }

  const VisibleDirectory& directory_;
  Allowance* const allowance_;
  const std::string path_;
  Snapshot snapshot_;
  Fd file_;
  std::array<std::vector<layout::Row>, 3> copies_;
  std::map<std::uint32_t, TimePoint> beats_;
  std::map<std::uint64_t, std::vector<Socket>> carried_;  // By connection. A helper has one worker.
};

// Another user's files of dead processes are left to that user.
Result<std::vector<pid_t>> pids_in(const VisibleDirectory& directory) {
  if (!directory.is_foreign()) return sweep(directory.path);
  std::vector<pid_t> pids;
  if (const auto names = names_in(directory)) {
    for (const std::string& name : *names) {
      if (const pid_t pid = pid_of_stats_file(name)) pids.push_back(pid);
    }
  }
  return pids;
}

Result<std::vector<Snapshot>> collect(std::optional<pid_t> only, bool with_rows) {
  std::vector<Snapshot> snapshots;
  std::map<uid_t, Allowance> allowances;
  const Result<> visited = visit_directories([&](const VisibleDirectory& directory) -> Result<> {
    Allowance* const allowance = directory.is_foreign() ? &allowances[directory.owner] : nullptr;
    if (allowance != nullptr && allowance->files == 0) return {};
    const Result<std::vector<pid_t>> pids = pids_in(directory);
    if (!pids) return pids.error();
    for (const pid_t pid : *pids) {
      if (only && pid != *only) continue;
      if (allowance != nullptr && allowance->files == 0) break;
      if (allowance != nullptr) --allowance->files;
      StatsFileReader reader(directory, pid, allowance);
      if (!reader.read_header()) continue;
      if (with_rows) reader.read_rows();
      snapshots.push_back(std::move(reader.snapshot()));
    }
    return {};
  });
  if (!visited) return visited.error();
  std::ranges::stable_sort(snapshots, {}, [](const Snapshot& each) { return each.process.pid; });
  return snapshots;
}

bool is_helper_of(const Snapshot& snapshot, pid_t pid) {
  const auto has_pid = [pid](const Socket& socket) { return socket.pid == pid; };
  return snapshot.process.program == pid || std::ranges::any_of(snapshot.plain, has_pid) ||
         std::ranges::any_of(snapshot.connections, [&](const Connection& connection) {
           return connection.socket && has_pid(*connection.socket);
         });
}

}  // namespace

Result<std::vector<Process>> find_processes() {
  const Result<std::vector<Snapshot>> snapshots = collect({}, false);
  if (!snapshots) return snapshots.error();
  std::vector<Process> processes;
  for (const Snapshot& snapshot : *snapshots) processes.push_back(snapshot.process);
  return processes;
}

Result<std::map<std::string, UserTotals>> read_user_totals() {
  std::map<std::string, UserTotals> all;
  const Result<> visited = visit_directories([&](const VisibleDirectory& directory) -> Result<> {
    const Fd file = directory.open_file(UserTotals::kFileName, O_RDONLY, S_IFREG);
    std::array<UserTotals, 2> copies{};
    // The copy is not atomic, so it is trusted once two agree.
    for (int tries = 0; file && tries < kTriesMax; ++tries) {
      if (read_at(file, 0, std::span(copies).subspan(tries % 2, 1)) == 0) break;
      all[directory.path] = copies[tries % 2];
      if (tries > 0 && std::memcmp(&copies[0], &copies[1], sizeof(UserTotals)) == 0) break;
    }
    return {};
  });
  if (!visited) return visited.error();
  return all;
}

Result<std::vector<Snapshot>> read_stats_files(std::optional<pid_t> only) {
  Result<std::vector<Snapshot>> snapshots = collect(only, true);
  if (!only || !snapshots || !snapshots->empty()) return snapshots;
  snapshots = collect({}, true);
  if (snapshots)
    std::erase_if(*snapshots, [&](const Snapshot& s) { return !is_helper_of(s, *only); });
  return snapshots;
}

}  // namespace dts::stats
