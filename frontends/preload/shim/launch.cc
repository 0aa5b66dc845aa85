#include "frontends/preload/shim/launch.h"

#include <linux/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#include "frontends/preload/shim/environment.h"
#include "frontends/preload/shim/process.h"

namespace dts::preload {
namespace {

// As fork(), with none of its handlers. Without an `exit_signal`, the child is one that the program
// gets no SIGCHLD for, and that its wait() does not see.
long clone_process(int exit_signal) { return kernel::call(SYS_clone, exit_signal, 0, 0, 0, 0); }

// Whether orphaned descendants become this process's children.
bool adopts_orphans() {
  int is_subreaper = 0;
  kernel::call(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper, 0, 0, 0);
  return is_subreaper != 0 || kernel::call(SYS_getpid) == 1;
}

// The helper must not run under the shim.
void unload_shim() {
  static std::array<char, 12> empty = {"LD_PRELOAD="};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (environment::value_of(*entry, "LD_PRELOAD")) *entry = empty.data();
  }
}

void exec_helper(int launch_socket) {
  kernel::call(SYS_dup3, launch_socket, control::kLaunchFd, 0);
  kernel::call(SYS_fcntl, control::kLaunchFd, F_SETFD, 0);
  unload_shim();
  const std::array<const char*, 4> words = {control::kHelperFile.data(), "serve",
                                            program_invocation_short_name, nullptr};
  kernel::call(SYS_execve, process.helper_path.data(), words.data(), environ);
}

// The helper is this process's child and not the program's, so that a program that waits for all
// its children does not wait for the helper. If the program would adopt it, this process stays.
[[noreturn]] void run_intermediate(int launch_socket, bool stays) {
  const std::uint64_t every_signal = ~std::uint64_t{0};
  kernel::call(SYS_rt_sigprocmask, SIG_SETMASK, &every_signal, 0, sizeof every_signal);
  kernel::call(SYS_setsid);
  const long helper = clone_process(SIGCHLD);
  if (helper == 0) exec_helper(launch_socket);
  if (helper > 0 && stays) {
    closefrom(0);
    kernel::call(SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);  // It is outside any later sandbox.
    kernel::call(SYS_chdir, "/");
    kernel::retry(SYS_wait4, helper, 0, 0, 0);
  }
  while (true) kernel::call(SYS_exit_group, 0);
}

}  // namespace

void locate_helper() {
  Dl_info self{};
  if (dladdr(&process, &self) == 0) return;
  std::string_view directory = self.dli_fname;
  directory.remove_suffix(directory.size() - (directory.rfind('/') + 1));
  char* end = process.helper_path.data();
  // The program may change its directory before it exits.
  if (!directory.starts_with('/') && getcwd(end, PATH_MAX / 2) != nullptr) {
    end += std::strlen(end);
    *end++ = '/';
  }
  if (directory.size() + control::kHelperFile.size() >= PATH_MAX / 2) return;
  std::ranges::copy(control::kHelperFile, std::ranges::copy(directory, end).out);
}

std::optional<control::Contact> launch_helper(kernel::Fd& hold) {
  std::array<int, 2> ends{};
  if (kernel::call(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return std::nullopt;
  }
  hold.reset(ends[0]);
  const bool stays = adopts_orphans();
  const long intermediate = clone_process(0);
  if (intermediate == 0) run_intermediate(ends[1], stays);
  kernel::call(SYS_close, ends[1]);
  if (intermediate > 0 && !stays) kernel::retry(SYS_wait4, intermediate, 0, __WCLONE, 0);
  control::Contact contact{};
  if (kernel::retry(SYS_read, hold.get(), &contact, sizeof contact) != sizeof contact) {
    return std::nullopt;
  }
  return contact;
}

}  // namespace dts::preload
