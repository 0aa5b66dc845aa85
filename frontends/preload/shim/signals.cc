#include "frontends/preload/shim/signals.h"

#include <ucontext.h>

#include <utility>

#include "frontends/preload/shim/kernel.h"

namespace dts::preload {
namespace {

using Handler = void (*)(int, siginfo_t*, void*);

// The program's handler for one signal. It is valid only while the kernel's handler for that signal
// is trampoline().
struct Installed {
  std::atomic<Handler> handler;
  std::atomic<int> flags;
};
Installed installed[NSIG];

bool is_fault(int number, const siginfo_t& info) {
  return info.si_code > 0 && (number == SIGSEGV || number == SIGBUS || number == SIGFPE ||
                              number == SIGILL || number == SIGTRAP || number == SIGSYS);
}

void trampoline(int number, siginfo_t* info, void* context);

// Leaves the signal pending and blocked, so that the kernel delivers it afresh at the unlock.
void defer(int number, siginfo_t* info, ucontext_t& interrupted) {
  const std::uint64_t bit = std::uint64_t{1} << (number - 1);
  kernel::call(SYS_rt_sigprocmask, SIG_BLOCK, &bit, 0, sizeof(bit));
  sigaddset(&interrupted.uc_sigmask, number);
  this_thread.deferred |= bit;
  struct sigaction action {};
  if ((installed[number].flags & SA_RESETHAND) != 0 &&
      libc::sigaction(number, nullptr, &action) == 0) {
    action.sa_sigaction = trampoline;
    action.sa_flags |= SA_SIGINFO;
    libc::sigaction(number, &action, nullptr);
  }
  kernel::call(SYS_rt_tgsigqueueinfo, kernel::call(SYS_getpid), kernel::call(SYS_gettid), number,
               info);
}

void trampoline(int number, siginfo_t* info, void* context) {
  if (this_thread.holds_lock && number != SIGABRT && !is_fault(number, *info)) {
    return defer(number, info, *static_cast<ucontext_t*>(context));
  }
  ++this_thread.handled;
  this_thread.last_signal = number;
  ++this_thread.handler_depth;
  // The kernel, too, passes all three arguments to a handler that takes one.
  installed[number].handler.load()(number, info, context);
  --this_thread.handler_depth;
}

bool needs_trampoline(const struct sigaction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
         action.sa_sigaction != trampoline && !is_vfork_child();
}

}  // namespace

int install_handler(int number, const struct sigaction* action, struct sigaction* old) {
  if (number <= 0 || number >= NSIG) return libc::sigaction(number, action, old);
  Installed& slot = installed[number];
  const Handler old_handler = slot.handler;
  const int old_flags = slot.flags;
  struct sigaction wrapped {};
  if (action != nullptr && needs_trampoline(*action)) {
    wrapped = *action;
    slot.handler = std::exchange(wrapped.sa_sigaction, trampoline);
    slot.flags = std::exchange(wrapped.sa_flags, wrapped.sa_flags | SA_SIGINFO);
    action = &wrapped;
  }
  const int result = libc::sigaction(number, action, old);
  if (result == 0 && old != nullptr && old->sa_sigaction == trampoline) {
    old->sa_sigaction = old_handler;
    old->sa_flags = (old->sa_flags & ~SA_SIGINFO) | (old_flags & SA_SIGINFO);
  }
  return result;
}

sighandler_t adopt_handler(int number, sighandler_t old) {
  if (old == SIG_ERR) return old;
  struct sigaction seen {};
  seen.sa_handler = old;
  if (seen.sa_sigaction == trampoline) seen.sa_sigaction = installed[number].handler;
  struct sigaction action {};
  if (libc::sigaction(number, nullptr, &action) == 0 && needs_trampoline(action)) {
    install_handler(number, &action, nullptr);
  }
  return seen.sa_handler;
}

bool Interruptions::any_without_restart() {
  if (std::exchange(seen_, this_thread.handled) == this_thread.handled) return false;
  struct sigaction action {};
  libc::sigaction(this_thread.last_signal, nullptr, &action);
  return (action.sa_flags & SA_RESTART) == 0;
}

}  // namespace dts::preload
