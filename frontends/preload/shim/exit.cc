#include "frontends/preload/shim/exit.h"

#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "frontends/preload/shim/conversation.h"
#include "frontends/preload/shim/process.h"

namespace dts::preload {
namespace {

// A service that has daemonised is a child of the first process, and no longer the launcher.
bool must_wait() {
  if (!process.settings.may_die_with_program || !process.may_call_helper) return false;
  const long pid = kernel::call(SYS_getpid);
  return (pid == process.settings.launcher || pid == 1 || kernel::call(SYS_getppid) == 1) &&
         Conversation().ask({.ask = control::Ask::kWillExit});
}

// A stream ends only when its socket is closed, and another thread may be blocked on that socket or
// about to use it. exec ends those threads, so the process waits as a new program where it can.
void exec_waiter(int status) {
  std::array<char, 4> digits{};
  std::to_chars(digits.begin(), digits.end(), status & 0xff);
  std::array<char, 11> user{};
  std::to_chars(user.begin(), user.end(), process.helper_user);
  // The secret must not be on the command line, which any user can read.
  std::array<char, control::kHelperVariable.size() + sizeof "=" + sizeof process.contact>
      variable{};
  char* value = std::ranges::copy(control::kHelperVariable, variable.begin()).out;
  *value++ = '=';
  std::memcpy(value, &process.contact, sizeof process.contact);
  const std::array<const char*, 5> words = {control::kHelperFile.data(), "wait", digits.data(),
                                            user.data(), nullptr};
  const std::array<const char*, 2> variables = {variable.data(), nullptr};
  kernel::call(SYS_execve, process.helper_path.data(), words.data(), variables.data());
}

void wait_for_delivery(std::optional<int> status) {
  // A timer or a late signal must not change how the process ends.
  const std::uint64_t every_signal = ~std::uint64_t{0};
  kernel::call(SYS_rt_sigprocmask, SIG_SETMASK, &every_signal, 0, sizeof every_signal);
  if (process.may_exec && status) exec_waiter(*status);
  if (process.may_close_range) kernel::call(SYS_close_range, 0, ~0U, 0);
  Conversation conversation;
  control::Reply reply;
  if (conversation.tell({.ask = control::Ask::kDrain})) {
    conversation.receive(reply, Conversation::kNoTimeLimit);
  }
}

}  // namespace

// The handler is registered before main(), so it runs after the program's own and after
// destructors.
void deliver_at_exit() {
  on_exit(
      [](int status, void* /*argument*/) {
        if (!must_wait()) return;
        fcloseall();  // What exit() would do next.
        wait_for_delivery(status);
      },
      nullptr);
  at_quick_exit([] {
    if (must_wait()) wait_for_delivery(std::nullopt);
  });
}

DTS_WRAP(void, _exit, int status) {
  if (must_wait()) wait_for_delivery(status);
  libc::_exit(status);
}
DTS_ALIAS(_Exit, _exit);

}  // namespace dts::preload
