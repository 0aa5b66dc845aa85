#include "frontends/preload/helper/control_server.h"

#include <fcntl.h>

#include <cerrno>

#include "dts/context/secrets.h"
#include "frontends/preload/helper/sockets.h"

namespace dts::preload {
namespace {

using namespace std::chrono_literals;

// Limits for callers that have not shown the secret yet.
constexpr Duration kFirstRequestTimeout = 5s;
constexpr std::ptrdiff_t kSilentCallersMax = 128;  // For each other user.
constexpr int kAcceptsInOneTurn = 64;

void randomise(std::span<char> digits) {
  for (char& digit : digits) digit = "0123456789abcdef"[runtime::random_u64() % 16];
}

}  // namespace

ControlServer::ControlServer(Loop& loop, Fd launch, Handler handler)
    : loop_(loop),
      handler_(std::move(handler)),
      listener_(make_socket(AF_UNIX, SOCK_SEQPACKET)),
      task_(loop, [this] { run(); }),
      watch_(loop.reactor(), [this](std::uint32_t) { task_.schedule(); }) {
  randomise(contact_.name);
  randomise(contact_.secret);
  const control::UnixAddress address(contact_);
  if (bind(listener_.get(), address.data(), address.size) != 0 ||
      listen(listener_.get(), SOMAXCONN) != 0) {
    throw Exception(error_from_errno("cannot open the helper's socket", errno));
  }
  watch_.start(listener_.get(), EPOLLIN | EPOLLET).value();
  fcntl(launch.get(), F_SETFL, O_NONBLOCK);
  entries_.push_back({std::make_unique<Caller>(loop, std::move(launch), contact_.secret), kNever});
  entries_.back().caller->notify(task_);
  entries_.back().caller->reply(contact_);
}

bool ControlServer::is_busy() const {
  return std::ranges::any_of(entries_, [](const Entry& entry) { return entry.deadline == kNever; });
}

// Only root's program can become another user, so only root's helper listens to one.
bool ControlServer::admits(uid_t user) const {
  if (user == geteuid()) return true;
  return geteuid() == 0 && std::ranges::count_if(entries_, [&](const Entry& entry) {
                             return entry.caller->user() == user;
                           }) < kSilentCallersMax;
}

void ControlServer::accept_callers() {
  for (int accepted = 0; accepted < kAcceptsInOneTurn; ++accepted) {
    Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      if (errno != EAGAIN) task_.schedule_by(loop_.now() + 10ms);
      return;
    }
    if (!admits(get_option<ucred>(socket, SOL_SOCKET, SO_PEERCRED).uid)) continue;
    entries_.push_back({std::make_unique<Caller>(loop_, std::move(socket), contact_.secret),
                        loop_.now() + kFirstRequestTimeout});
    entries_.back().caller->notify(task_);
  }
  task_.schedule();
}

void ControlServer::run() {
  accept_callers();
  std::erase_if(entries_, [this](Entry& entry) {
    if (auto message = entry.caller->receive()) {
      // A second request comes only in a conversation that the handler has taken.
      if (std::exchange(entry.deadline, kNever) == kNever) return true;
      handler_(entry.caller, *message);
      if (!entry.caller || entry.caller->receive()) return true;
    }
    task_.schedule_by(entry.deadline);
    return entry.caller->has_hung_up() || loop_.now() >= entry.deadline;
  });
}

}  // namespace dts::preload
