#include "dts/admin/stats/reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstring>
#include <map>
#include <span>
#include <thread>

#include "dts/admin/stats/directory.h"
#include "dts/admin/stats/files.h"
#include "dts/admin/stats/record.h"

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

class StatsFileReader {
 public:
  StatsFileReader(const std::string& directory, pid_t pid)
      : path_(stats_file_path(directory, pid)), snapshot_{.process = {pid}, .at = Clock::now()} {}

  // False if the process has just gone.
  bool read_header() {
    file_.reset(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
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
    for (std::vector<layout::Row>& copy : copies_) {
      copy.resize(count);
      count = read_at(file_, layout::offset_of_row(first), std::span(copy));
    }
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
      std::vector<Socket>& sockets = carried_[connection.id];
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

  const std::string path_;
  Snapshot snapshot_;
  Fd file_;
  std::array<std::vector<layout::Row>, 3> copies_;
  std::map<std::uint32_t, TimePoint> beats_;
  std::map<std::uint64_t, std::vector<Socket>> carried_;  // By connection. A helper has one worker.
};

template <typename Item, typename Read>
Result<std::vector<Item>> collect(std::optional<pid_t> only, Read read) {
  const Result<std::vector<std::string>> directories = run_directories();
  if (!directories) return directories.error();
  std::map<pid_t, std::string> directory_of;
  for (const std::string& directory : *directories) {
    const Result<std::vector<pid_t>> live = sweep(directory);
    if (!live) return live.error();
    for (const pid_t pid : *live) directory_of[pid] = directory;
  }
  std::vector<Item> items;
  for (const auto& [pid, directory] : directory_of) {
    if (only && pid != *only) continue;
    if (StatsFileReader reader(directory, pid); reader.read_header()) items.push_back(read(reader));
  }
  return items;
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
  return collect<Process>({}, [](StatsFileReader& reader) { return reader.snapshot().process; });
}

Result<std::vector<Snapshot>> read_stats_files(std::optional<pid_t> only) {
  const auto read = [](StatsFileReader& reader) {
    reader.read_rows();
    return std::move(reader.snapshot());
  };
  Result<std::vector<Snapshot>> snapshots = collect<Snapshot>(only, read);
  if (!only || !snapshots || !snapshots->empty()) return snapshots;
  snapshots = collect<Snapshot>({}, read);
  if (snapshots)
    std::erase_if(*snapshots, [&](const Snapshot& s) { return !is_helper_of(s, *only); });
  return snapshots;
}

}  // namespace dts::stats
