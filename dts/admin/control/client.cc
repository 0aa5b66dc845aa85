#include "dts/admin/control/client.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <iterator>
#include <optional>
#include <random>
#include <set>

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "dts/admin/control/wire.h"
#include "dts/admin/stats/visible_directories.h"

namespace dts::control {
namespace {

using Kind = Request::Kind;

// A reply takes many times its size once it is decoded, so root takes less from other users.
constexpr std::size_t kForeignReplyBytesMax = std::size_t{8} << 20;

template <typename T>
void append(std::vector<T>& to, std::vector<T>& from) {
  std::ranges::move(from, std::back_inserter(to));
}

void merge(Sample& into, Sample& part) {
  into.operations += part.operations;
  into.bytes += part.bytes;
  for (const StripedBytes& more : part.striped) add_striped(into.striped, more);
  into.stall_max = std::max(into.stall_max, part.stall_max);
  into.hits += part.hits;
  into.switch_count += part.switch_count;
  append(into.latencies, part.latencies);
  append(into.switches, part.switches);
  append(into.ends, part.ends);
  if (into.rescue.empty()) into.rescue = std::move(part.rescue);
}

// The merged reply keeps only the first error.
void merge(Reply& into, Reply& part) {
  if (into.error.code == Errc::kOk) into.error = std::move(part.error);
  into.count += part.count;
  into.listing.drills_allowed &= part.listing.drills_allowed || part.listing.connections.empty();
  append(into.listing.connections, part.listing.connections);
  append(into.paths, part.paths);
  merge(into.sample, part.sample);
}

// Each gives kClosed if the worker has gone.
Result<> await(int socket, short events, TimePoint deadline) {
  pollfd wanted{socket, events, 0};
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  if (poll(&wanted, 1, static_cast<int>(std::clamp<std::int64_t>(wait, 0, INT32_MAX))) != 0)
    return {};
  return Error{Errc::kTimedOut};
}

Result<> send_line(int socket, std::string_view line, TimePoint deadline) {
  while (!line.empty()) {
    if (auto ready = await(socket, POLLOUT, deadline); !ready) return ready;
    const ssize_t sent = send(socket, line.data(), line.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return Error{Errc::kClosed};
    line.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return {};
}

ucred peer_of(int socket) {
  ucred peer{.pid = 0, .uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof(peer);
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

Result<Reply> receive_reply(int socket, TimePoint deadline) {
  const std::size_t bytes_max =
      peer_of(socket).uid == geteuid() ? kReplyBytesMax : kForeignReplyBytesMax;
  std::string line;
  while (!line.ends_with('\n') && line.size() < bytes_max) {
    if (auto ready = await(socket, POLLIN, deadline); !ready) return ready.error();
    std::array<char, 16 << 10> part;
    const ssize_t size = recv(socket, part.data(), part.size(), 0);
    if (size == 0 || (size < 0 && errno != EAGAIN)) return Error{Errc::kClosed};
    line.append(part.data(), std::max<ssize_t>(size, 0));
  }
  return decode_reply(line);
}

std::optional<uid_t> user_of(pid_t pid) {
  struct stat status {};
  if (stat(("/proc/" + std::to_string(pid)).c_str(), &status) != 0) return std::nullopt;
  return status.st_uid;
}

bool is_process(const Fd& socket, uid_t user, pid_t pid) {
  const ucred peer = peer_of(socket.get());
  return peer.uid == user && peer.pid == pid;
}

// Empty if no worker of that process is there. Gives kTimedOut if its backlog is full.
//
// Another user may have put anything under that name. So root connects through a descriptor, which
// no link can redirect, and says nothing until it knows who has answered.
Result<Fd> connect_to(const stats::VisibleDirectory& directory, const std::string& name,
                      pid_t pid) {
  const bool is_foreign = directory.is_foreign();
  const Fd node = is_foreign ? directory.open_file(name, O_PATH, S_IFSOCK) : Fd();
  if (is_foreign && !node) return Fd();
  const std::string file = directory.path + '/' + name;
  const auto address =
      socket_address(is_foreign ? "/proc/self/fd/" + std::to_string(node.get()) : file);
  if (!address) return address.error();
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return error_from_errno(file, errno);
  if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&*address), sizeof(*address)) == 0) {
    return !is_foreign || is_process(socket, directory.owner, pid) ? std::move(socket) : Fd();
  }
  if (errno == EAGAIN && (!is_foreign || directory.owner == user_of(pid)))
    return Error{Errc::kTimedOut};
  if (is_foreign || errno == ECONNREFUSED || errno == ENOENT) return Fd();
  return error_from_errno(file, errno);
}

Result<std::vector<Fd>> connect_to_workers(pid_t pid) {
  std::vector<Fd> workers;
  const Result<> visited =
      stats::visit_directories([&](const stats::VisibleDirectory& directory) -> Result<> {
        const auto names = stats::names_in(directory);
        if (!names) return directory.is_foreign() ? Result<>() : names.error();
        for (const std::string& name : *names) {
          if (!name.starts_with(std::to_string(pid) + '.') || !name.ends_with(".sock")) continue;
          Result<Fd> socket = connect_to(directory, name, pid);
          if (!socket) return socket.error();
          if (*socket) workers.push_back(std::move(*socket));
        }
        return {};
      });
  if (!visited) return visited.error();
  return workers;
}

}  // namespace

struct Client::State {
  // Asks every worker, and merges their replies.
  Result<Reply> ask(const Request& request);
  Error give_up(const Error& why);

  pid_t pid;
  Duration patience;
  std::vector<Fd> workers;
};

Result<Reply> Client::State::ask(const Request& request) {
  const std::string line = encode(request);
  const TimePoint deadline = after(Clock::now(), patience);
  for (const Fd& worker : workers) {
    // A worker that has gone is noticed again when its reply is read below.
    const auto sent = send_line(worker.get(), line, deadline);
    if (sent.code() == Errc::kTimedOut) return give_up(sent.error());
  }
  Reply all{.listing = {.drills_allowed = true}};
  bool any_allows = false;
  for (Fd& worker : workers) {
    auto reply = receive_reply(worker.get(), deadline);
    if (reply.code() == Errc::kClosed) {
      worker.reset();
      continue;
    }
    if (!reply) return give_up(reply.error());
    any_allows |= reply->listing.drills_allowed;
    merge(all, *reply);
  }
  all.listing.drills_allowed &= any_allows;
  std::erase_if(workers, [](const Fd& worker) { return !worker; });
  if (workers.empty()) return Error{Errc::kPeerLost, fmt::format("process {} has gone", pid)};
  if (all.error.code != Errc::kOk) {
    return Error{all.error.code, fmt::format("process {}: {}", pid, all.error.message)};
  }
  return all;
}

// A worker ignores the request of a caller that has hung up, so it does not take effect later.
Error Client::State::give_up(const Error& why) {
  workers.clear();
  if (why.code != Errc::kTimedOut) return why;
  return {why.code,
          fmt::format("process {} did not answer within {}: a worker of it is not polling", pid,
                      config::format_duration(patience))};
}

Result<Client> Client::open(pid_t pid, Duration patience) {
  auto state = std::make_unique<State>(State{pid, patience});
  auto workers = connect_to_workers(pid);
  if (!workers) return state->give_up(workers.error());
  state->workers = std::move(*workers);
  if (state->workers.empty()) {
    return Error{Errc::kPeerLost, fmt::format("no dts process of this user has pid {}", pid)};
  }
  return Client(std::move(state));
}

Client::Client(std::unique_ptr<State> state) : state_(std::move(state)) {}
Client::Client(Client&& other) noexcept = default;
Client& Client::operator=(Client&& other) noexcept = default;
Client::~Client() = default;

Result<Listing> Client::list() {
  auto reply = state_->ask({.kind = Kind::kList});
  if (!reply) return reply.error();
  std::ranges::sort(reply->listing.connections, {}, &ConnectionView::subject);
  return std::move(reply->listing);
}

Result<std::size_t> Client::pin(std::string_view path, Duration hold) {
  if (hold <= Duration::zero()) return Error{Errc::kInvalidArgument, "a hold must be above zero"};
  if (path != "auto") {
    const auto known = state_->ask({.kind = Kind::kCheck});
    if (!known) return known.error();
    const std::set<std::string_view> names(known->paths.begin(), known->paths.end());
    if (!names.contains(path)) {
      return Error{
          Errc::kInvalidArgument,
          fmt::format("process {} has no path named {}; {}", state_->pid, config::quote(path),
                      config::suggest(path, std::vector(names.begin(), names.end())))};
    }
  }
  const auto reply = state_->ask({.kind = Kind::kPin, .path = std::string(path), .hold = hold});
  if (!reply) return reply.error();
  return reply->count;
}

Result<> Client::enlist(std::string_view drill, std::span<const DrillTarget> subjects) {
  std::random_device random;
  const auto reply = state_->ask({.kind = Kind::kEnlist,
                                  .drill = config::excerpt(drill),
                                  .token = std::uniform_int_distribution<std::uint64_t>(1)(random),
                                  .subjects = {subjects.begin(), subjects.end()}});
  if (!reply) return reply.error();
  return {};
}

Result<> Client::inject(std::string_view path, const transport::Fault& fault) {
  if (auto valid = fault.validate(); !valid) return valid;
  // No worker may begin before all have agreed.
  const auto checked = state_->ask({.kind = Kind::kCheck, .path = std::string(path)});
  if (!checked) return checked.error();
  if (checked->count == 0) {
    return Error{Errc::kInvalidArgument,
                 fmt::format("process {}: none of the drill's connections has a path named {}",
                             state_->pid, config::quote(path))};
  }
  const auto reply =
      state_->ask({.kind = Kind::kInject, .path = std::string(path), .fault = fault});
  if (reply) return {};
  static_cast<void>(heal());  // If this fails too, the lease ends what did begin.
  return reply.error();
}

Result<> Client::heal() {
  const auto reply = state_->ask({.kind = Kind::kHeal});
  if (!reply) return reply.error();
  return {};
}

Result<Sample> Client::sample() {
  auto reply = state_->ask({.kind = Kind::kSample});
  if (!reply) return reply.error();
  std::ranges::stable_sort(reply->sample.switches, {}, &SampledSwitch::at);
  return std::move(reply->sample);
}

}  // namespace dts::control
