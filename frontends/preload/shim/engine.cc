#include "frontends/preload/shim/engine.h"

#include <dlfcn.h>
#include <linux/close_range.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <utility>

#include "frontends/preload/shim/deferred_work.h"
#include "frontends/preload/shim/environment.h"
#include "frontends/preload/shim/kernel.h"
#include "frontends/preload/shim/lines.h"

namespace dts::preload::engine {
namespace {

constexpr std::string_view kLibrary = "libdts_preload_engine.so";

// The shim's side of engine_api.h.
class ShimApiImpl final : public ShimApi {
 public:
  void mark_thread() override { this_thread.is_engine = true; }
  void log_line(std::string_view line) override {
    const ShimLock guard;
    queue_line(line);
    deferred_work::announce();
  }
  const char* variable(std::string_view name) override { return saved_variable(name); }
};
constinit ShimApiImpl shim;

pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
std::atomic<bool> load_tried = false;
EngineApi* api = nullptr;

enum class State : std::uint8_t { kIdle, kStarting, kRunning };
State state = State::kIdle;
const char* the_problem = nullptr;
bool mentioned = false;
bool is_asleep = false;
constinit InternalFd wake_fd;     // An eventfd.
constinit InternalFd fd_channel;  // A Unix socket.
unsigned fds_in_flight = 0;
// A robust mutex in memory shared with forked children. The I/O thread holds it for life, so a
// child can tell when that thread has died.
pthread_mutex_t* alive_mutex = nullptr;

// The I/O thread's ends of the channel and the eventfd. The two numbers are valid only in its
// private descriptor table.
constinit InternalFd far_fd_channel;
int thread_wake_fd = -1;
int thread_fd_channel = -1;
sem_t started;
void (*thread_serve)(EngineApi*) = nullptr;

union Control {
  cmsghdr header;
  char bytes[CMSG_SPACE(sizeof(int))];
};

void open_library() {
  if (load_tried.exchange(true)) return;
  // librdmacm keeps descriptors in global variables, so it cannot serve both the program's
  // descriptor table and the I/O thread's.
  if (dlopen("librdmacm.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr) {
    const ShimLock guard;
    return set_problem("the program has librdmacm of its own");
  }
  char path[PATH_MAX + kLibrary.size()] = "";
  Dl_info own{};
  if (dladdr(&loading, &own) != 0 && strlen(own.dli_fname) < PATH_MAX) {
    strcpy(path, own.dli_fname);
  }
  char* slash = strrchr(path, '/');
  strcpy(slash != nullptr ? slash + 1 : path, kLibrary.data());
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr && realpath(own.dli_fname, path) != nullptr) {
    strcpy(strrchr(path, '/') + 1, kLibrary.data());
    library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  }
  void* open = library != nullptr ? dlsym(library, "dts_preload_open_engine") : nullptr;
  const char* failure = open == nullptr ? dlerror() : "the shim and its engine do not match";
  if (open != nullptr) api = reinterpret_cast<OpenEngine*>(open)(shim, kEngineApiVersion);
  if (api != nullptr) {
    settings = api->settings();
    return;
  }
  const ShimLock guard;
  queue_line("staying on plain TCP: ", failure);
  deferred_work::announce();
  the_problem = "the shim's engine could not be loaded";
  mentioned = true;
}

void close_between(unsigned first, unsigned last) {
  if (first > last || kernel::call(SYS_close_range, first, last, 0) == 0) return;
  const auto limit = static_cast<unsigned>(sysconf(_SC_OPEN_MAX));
  for (unsigned fd = first; fd <= std::min(last, limit); ++fd) kernel::call(SYS_close, fd);
}

// Gives the calling thread a private descriptor table that has only its own two descriptors. 0, 1
// and 2 get placeholders, so that a library's writes to them go nowhere.
bool unshare_fd_table() {
  const auto [low, high] = std::minmax(thread_wake_fd, thread_fd_channel);
  if (kernel::call(SYS_close_range, high + 1, UINT_MAX, CLOSE_RANGE_UNSHARE) != 0 &&
      kernel::call(SYS_unshare, CLONE_FILES) != 0) {
    return false;
  }
  close_between(0, low - 1);
  close_between(low + 1, high - 1);
  close_between(high + 1, UINT_MAX);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) kernel::call(SYS_openat, AT_FDCWD, "/", O_PATH);
  return true;
}

void* run_thread(void* /*unused*/) {
  this_thread.is_engine = true;
  pthread_setname_np(pthread_self(), "dts-preload");
  pthread_mutex_lock(alive_mutex);
  pthread_mutex_lock(&loading);
  const bool has_own_table = unshare_fd_table();
  sem_post(&started);
  if (has_own_table) open_library();
  const bool works = has_own_table && api != nullptr && api->start(thread_wake_fd);
  if (!works) {
    const ShimLock guard;
    set_problem(has_own_table ? "dts could not start"
                              : "this process may not call unshare(CLONE_FILES)");
  }
  pthread_mutex_unlock(&loading);
  thread_serve(works ? api : nullptr);
  return nullptr;
}

bool make_alive_mutex() {
  void* page = mmap(nullptr, sizeof(*alive_mutex), PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return false;
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  alive_mutex = static_cast<pthread_mutex_t*>(page);
  return pthread_mutex_init(alive_mutex, &kind) == 0;
}

bool make_descriptors() {
  int pair[2] = {-1, -1};
  kernel::call(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair);
  const bool near = fd_channel.adopt(pair[0]);
  const bool far = far_fd_channel.adopt(pair[1]);
  wake_fd.adopt(kernel::call(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK));
  thread_wake_fd = wake_fd.fd;
  thread_fd_channel = far_fd_channel.fd;
  return near && far && wake_fd.fd >= 0 && (alive_mutex != nullptr || make_alive_mutex());
}

bool make_thread() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  sem_init(&started, 0, 0);
  pthread_t thread;
  const bool made = pthread_create(&thread, nullptr, run_thread, nullptr) == 0;
  // Wait until the new thread has emptied its copy of the descriptor table. Until then, that copy
  // would keep open the files that the program closes.
  while (made && sem_wait(&started) != 0) {
  }
  if (made) pthread_detach(thread);
  pthread_setcancelstate(cancel_state, nullptr);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return made;
}

}  // namespace

constinit EngineApi::Settings settings{};
constinit std::atomic<bool> wake_requested = false;

LoadingLock::LoadingLock() : locked_(this_thread.handler_depth == 0 && !is_own_call()) {
  if (locked_) pthread_mutex_lock(&loading);
}

LoadingLock::~LoadingLock() {
  if (locked_) pthread_mutex_unlock(&loading);
}

void load() {
  if (load_tried || this_thread.handler_depth != 0 || is_vfork_child()) return;
  const int saved = errno;
  const LoadingLock loading_lock;
  this_thread.is_engine = true;
  open_library();
  this_thread.is_engine = false;
  errno = saved;
}

bool start(void (*serve)(EngineApi*)) {
  const int saved = errno;
  bool works = false;
  {
    const ShimLock guard;
    if (state != State::kIdle || the_problem != nullptr) return state != State::kStarting;
    if (this_thread.handler_depth != 0) return false;
    state = State::kStarting;
    thread_serve = serve;
    works = make_descriptors();
  }
  works = works && make_thread();
  const ShimLock guard;
  far_fd_channel.close();
  if (!works) {
    fd_channel.close();
    wake_fd.close();
  }
  state = works ? State::kRunning : State::kIdle;
  errno = saved;
  return works;
}

const char* problem() { return the_problem; }

void set_problem(const char* reason) {
  if (the_problem != nullptr) return;
  the_problem = reason;
  if (state != State::kIdle) mention_problem();
}

void mention_problem() {
  if (std::exchange(mentioned, true)) return;
  queue_line("staying on plain TCP: ", the_problem);
  deferred_work::announce();
}

bool running() { return state == State::kRunning; }

void wake() {
  wake_requested.store(true, std::memory_order_relaxed);
  if (std::exchange(is_asleep, false)) ShimLock::notify_later(wake_fd.fd);
}

void set_asleep(bool asleep) { is_asleep = asleep; }

bool pass_fd(int fd, int* engine_fd) {
  iovec where{&engine_fd, sizeof(engine_fd)};
  Control control{.header = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS}};
  std::memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
  const msghdr message{nullptr, 0, &where, 1, &control, sizeof(control), 0};
  if (kernel::call(SYS_sendmsg, fd_channel.fd, &message, MSG_NOSIGNAL) < 0) return false;
  ++fds_in_flight;
  wake();
  return true;
}

void receive_fds() {
  for (; fds_in_flight != 0; --fds_in_flight) {
    int* engine_fd = nullptr;
    iovec where{&engine_fd, sizeof(engine_fd)};
    Control control{};
    msghdr message{nullptr, 0, &where, 1, &control, sizeof(control), 0};
    if (kernel::call(SYS_recvmsg, thread_fd_channel, &message, 0) == sizeof(engine_fd) &&
        message.msg_controllen >= CMSG_LEN(sizeof(int))) {
      std::memcpy(engine_fd, CMSG_DATA(&control.header), sizeof(int));
    }
  }
}

void after_fork_in_child() {
  loading = PTHREAD_MUTEX_INITIALIZER;
  if (std::exchange(state, State::kIdle) == State::kIdle) return;
  // The RDMA libraries' state here describes descriptors that this process does not have.
  the_problem = "this process was forked from one that had started dts";
  is_asleep = false;
  table::for_each<InternalFd>([](InternalFd& internal) { internal.close(); });
}

bool ancestor_lives() {
  const int result = pthread_mutex_trylock(alive_mutex);
  if (result == 0 || result == EOWNERDEAD) pthread_mutex_unlock(alive_mutex);
  return result == EBUSY;
}

}  // namespace dts::preload::engine
