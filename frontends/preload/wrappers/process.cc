// The wrappers for a process's start, signals, children and end.
#include <alloca.h>

#include <cstdarg>

#include "frontends/preload/shim/descriptors.h"
#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/environment.h"
#include "frontends/preload/shim/lifecycle.h"
#include "frontends/preload/shim/signals.h"
#include "frontends/preload/wrappers/wrap.h"

namespace dts::preload {
namespace {

// The shim's fork handlers are registered before all others. They then run closest to the fork, and
// the other handlers run without the ShimLock held.
void register_for_forks() {
  static std::atomic<bool> done = false;
  if (done.exchange(true)) return;
  libc::register_atfork(before_fork, after_fork_in_parent, after_fork_in_child, nullptr);
}

// A handler that is registered this early runs after the program's own, and after all destructors.
[[gnu::constructor]] void start_shim() {
  const int saved = errno;
  libc::find_safe_calls();
  note_own_process();
  read_environment();
  register_for_forks();
  at_quick_exit(before_exit);
  on_exit([](int, void*) { before_exit(); }, nullptr);
  errno = saved;
}

template <typename Real>
int exec(Real real) {
  before_exec();
  const int result = real();
  after_failed_exec();
  return result;
}

// Collects the arguments of an execl() call into an array, and calls `then` with it and with the
// arguments that follow.
template <typename Then>
int with_words(const char* first, va_list arguments, Then then) {
  va_list again;
  va_copy(again, arguments);
  std::size_t count = 1;
  for (const char* word = first; word != nullptr; word = va_arg(again, const char*)) ++count;
  va_end(again);
  auto** words = static_cast<char**>(alloca(count * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i < count; ++i) words[i] = va_arg(arguments, char*);
  return then(words, arguments);
}

}  // namespace

DTS_WRAP(int, sigaction, int number, const struct sigaction* action, struct sigaction* old) {
  return install_handler(number, action, old);
}
DTS_WRAP(sighandler_t, signal, int number, sighandler_t handler) {
  return adopt_handler(number, libc::signal(number, handler));
}
DTS_ALIAS(bsd_signal, signal);
DTS_WRAP(sighandler_t, sysv_signal, int number, sighandler_t handler) {
  return adopt_handler(number, libc::sysv_signal(number, handler));
}
DTS_ALIAS(__sysv_signal, sysv_signal);

DTS_WRAP(int, __register_atfork, void (*before)(), void (*parent)(), void (*child)(),
         void* library) {
  register_for_forks();
  return libc::register_atfork(before, parent, child, library);
}
DTS_WRAP(pid_t, fork) {
  const engine::LoadingLock loading_lock;
  return libc::fork();
}
DTS_WRAP(pid_t, _Fork) {
  before_fork();
  const pid_t child = libc::_Fork();
  child == 0 ? after_fork_in_child() : after_fork_in_parent();
  return child;
}
DTS_WRAP(int, daemon, int keep_directory, int keep_streams) {
  const pid_t parent = getpid();
  before_daemon();
  const int result = [&] {
    const engine::LoadingLock loading_lock;
    return libc::daemon(keep_directory, keep_streams);
  }();
  after_daemon(getpid() != parent);
  return result;
}

DTS_WRAP(int, execve, const char* path, char* const* words, char* const* variables) {
  return exec([&] { return libc::execve(path, words, variables); });
}
DTS_WRAP(int, execvpe, const char* name, char* const* words, char* const* variables) {
  return exec([&] { return libc::execvpe(name, words, variables); });
}
DTS_WRAP(int, fexecve, int fd, char* const* words, char* const* variables) {
  return exec([&] { return libc::fexecve(fd, words, variables); });
}
DTS_WRAP(int, execveat, int directory, const char* path, char* const* words, char* const* variables,
         int flags) {
  return exec([&] { return libc::execveat(directory, path, words, variables, flags); });
}
DTS_WRAP(int, execv, const char* path, char* const* words) {
  return wrap_execve(path, words, environ);
}
DTS_WRAP(int, execvp, const char* name, char* const* words) {
  return wrap_execvpe(name, words, environ);
}
DTS_WRAP(int, execl, const char* path, const char* first, ...) {
  va_list arguments;
  va_start(arguments, first);
  const int result =
      with_words(first, arguments, [&](char** words, va_list) { return wrap_execv(path, words); });
  va_end(arguments);
  return result;
}
DTS_WRAP(int, execlp, const char* name, const char* first, ...) {
  va_list arguments;
  va_start(arguments, first);
  const int result =
      with_words(first, arguments, [&](char** words, va_list) { return wrap_execvp(name, words); });
  va_end(arguments);
  return result;
}
DTS_WRAP(int, execle, const char* path, const char* first, ...) {
  va_list arguments;
  va_start(arguments, first);
  const int result = with_words(first, arguments, [&](char** words, va_list rest) {
    return wrap_execve(path, words, va_arg(rest, char**));
  });
  va_end(arguments);
  return result;
}

DTS_WRAP(int, posix_spawn_file_actions_adddup2, posix_spawn_file_actions_t* actions, int from,
         int to) {
  hand_back_for_good(from, "a child process was given it");
  return libc::posix_spawn_file_actions_adddup2(actions, from, to);
}
DTS_WRAP(int, posix_spawn, pid_t* child, const char* path,
         const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* attributes,
         char* const* words, char* const* variables) {
  before_spawn();
  return libc::posix_spawn(child, path, actions, attributes, words, variables);
}
DTS_WRAP(int, posix_spawnp, pid_t* child, const char* name,
         const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* attributes,
         char* const* words, char* const* variables) {
  before_spawn();
  return libc::posix_spawnp(child, name, actions, attributes, words, variables);
}
DTS_WRAP(int, system, const char* command) {
  before_spawn();
  return libc::system(command);
}
DTS_WRAP(FILE*, popen, const char* command, const char* mode) {
  before_spawn();
  return libc::popen(command, mode);
}

DTS_WRAP(void, _exit, int status) {
  before_exit();
  libc::_exit(status);
}
DTS_ALIAS(_Exit, _exit);
DTS_WRAP(FILE*, fopencookie, void* cookie, const char* mode, cookie_io_functions_t functions) {
  on_cookie_stream();
  return libc::fopencookie(cookie, mode, functions);
}

}  // namespace dts::preload
