#include "dts/admin/control/server.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "base/out_of_memory.h"
#include "dts/admin/stats/directory.h"
#include "dts/admin/stats/stats_file.h"

namespace dts::control {
namespace {

// Accepting pauses for this long when there is no room or no descriptor for a caller. Otherwise the
// socket would stay readable, and the worker would spin.
constexpr Duration kAcceptPause = std::chrono::milliseconds(100);

bool is_same_user_or_root(int socket) {
  ucred caller{};
  socklen_t size = sizeof(caller);
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &caller, &size) == 0 &&
         (caller.uid == geteuid() || caller.uid == 0);
}

}  // namespace

struct Server::Caller {
  Caller(Server& server, Fd accepted)
      : id(++server.last_caller_),
        socket(std::move(accepted)),
        watch(server.reactor_, [this, &server](std::uint32_t) { server.serve(*this); }) {}

  CallerId id;
  Fd socket;
  Watch watch;
  std::string request;
  std::string reply;
  std::size_t replied = 0;
};

Server::Server(Reactor& reactor, Handler& handler)
    : reactor_(reactor),
      handler_(handler),
      owner_(getpid()),
      socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)),
      watch_(reactor, [this](std::uint32_t) { accept(); }),
      retry_(reactor, [this] { watch_.change(EPOLLIN); }) {}

Result<std::unique_ptr<Server>> Server::open(Reactor& reactor, std::uint32_t worker,
                                             Handler& handler) {
  const auto own_stats_file = stats::StatsFile::of_process();
  if (!own_stats_file) return own_stats_file.error();
  const std::string file =
      (*own_stats_file)->directory() + '/' + stats::socket_name(getpid(), worker);
  const auto address = socket_address(file);
  if (!address) return address.error();
  unlink(file.c_str());  // A dead process with this pid may have left it.

  std::unique_ptr<Server> server(new Server(reactor, handler));
  const int socket = server->socket_.get();
  if (socket < 0 ||
      bind(socket, reinterpret_cast<const sockaddr*>(&*address), sizeof(*address)) != 0) {
    return error_from_errno("cannot make " + file, errno);
  }
  server->file_ = file;
  if (listen(socket, kCallersMax) != 0) return error_from_errno("listening on " + file, errno);
  if (auto started = server->watch_.start(socket, EPOLLIN); !started) return started.error();
  return server;
}

Server::~Server() {
  if (!file_.empty() && getpid() == owner_) unlink(file_.c_str());
}

void Server::accept() {
  Fd socket;
  if (callers_.size() < kCallersMax) {
    socket.reset(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  }
  if (!socket) {
    watch_.change(0);
    return retry_.arm(reactor_.now() + kAcceptPause);
  }
  if (!is_same_user_or_root(socket.get())) return;
  Caller& caller = callers_.emplace_back(*this, std::move(socket));
  if (!caller.watch.start(caller.socket.get(), EPOLLIN)) callers_.pop_back();
}

// One request at a time, so a caller that does not read holds no more than one reply.
void Server::serve(Caller& caller) {
  bool open = !caller.reply.empty();
  if (!open) if_memory_allows([&] { open = receive(caller); });
  if (open && !caller.reply.empty()) {
    const ssize_t sent = send(caller.socket.get(), caller.reply.data() + caller.replied,
                              caller.reply.size() - caller.replied, MSG_NOSIGNAL);
    open = sent >= 0 || errno == EAGAIN;
    caller.replied += std::max<ssize_t>(sent, 0);
    if (caller.replied == caller.reply.size()) {
      caller.reply.clear();
      caller.replied = 0;
    }
  }
  if (open) return caller.watch.change(caller.reply.empty() ? EPOLLIN : EPOLLOUT);
  if_memory_allows([&] { handler_.on_hang_up(caller.id); });
  callers_.remove_if([&](const Caller& each) { return &each == &caller; });
}

// Returns whether the caller is still there.
bool Server::receive(Caller& caller) {
  std::array<char, 16 << 10> part;
  const ssize_t size = recv(caller.socket.get(), part.data(), part.size(), 0);
  if (size <= 0) return size < 0 && errno == EAGAIN;
  caller.request.append(part.data(), size);
  if (!caller.request.ends_with('\n')) return caller.request.size() < kRequestBytesMax;
  // A caller that has timed out and hung up has reported failure, so its request must not take
  // effect.
  if (recv(caller.socket.get(), part.data(), 1, MSG_PEEK) == 0) return false;
  const auto request = decode_request(std::exchange(caller.request, {}));
  caller.reply =
      encode(request ? handler_.on_request(caller.id, *request) : Reply{.error = request.error()});
  return true;
}

}  // namespace dts::control
