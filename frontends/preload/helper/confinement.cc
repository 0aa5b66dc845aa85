#include "frontends/preload/helper/confinement.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "frontends/preload/control.h"

namespace dts::preload {

void leave_program() {
  closefrom(control::kLaunchFd + 1);
  close(STDIN_FILENO);
  close(STDOUT_FILENO);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) dup2(open("/dev/null", O_RDWR), fd);
  }

  for (const int ignored : {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ}) {
    std::signal(ignored, SIG_IGN);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  // It needs two descriptors for each of the sockets of all the program's processes.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

void drop_privileges(std::initializer_list<int> capabilities) {
  std::uint32_t kept = 0;  // None of those that dts uses has a number above 31.
  for (const int capability : capabilities) kept |= CAP_TO_MASK(capability);
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> held{};
  syscall(SYS_capget, &header, held.data());
  // A service's seccomp filter may kill for this call, so it is made only if it changes something.
  if ((held[0].permitted & ~kept) != 0 || held[1].permitted != 0) {
    held = {{{held[0].effective & kept, held[0].permitted & kept, 0}, {}}};
    syscall(SYS_capset, &header, held.data());
  }
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

void forbid_tracing() { prctl(PR_SET_DUMPABLE, 0, 0, 0, 0); }

}  // namespace dts::preload
