#include "frontends/preload/shim/sandbox.h"

#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <netinet/tcp.h>

#include <cstdarg>
#include <cstdlib>
#include <cstring>

#include "frontends/preload/shim/conversation.h"
#include "frontends/preload/shim/environment.h"
#include "frontends/preload/shim/filter.h"
#include "frontends/preload/shim/process.h"

namespace dts::preload {
namespace {

// Every call that the shim may add to the program's own after start-up, except those that it can do
// without, which install_filter() checks one by one.
constexpr SystemCall kShimCalls[] = {
    {SYS_socket, {AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0}},
    {SYS_getsockopt, {{{}, SOL_SOCKET, SO_PEERCRED}}},
    {SYS_getsockopt, {{{}, IPPROTO_TCP, TCP_INFO}}},
    {SYS_fcntl, {{{}, F_GETFL}}},
    {SYS_fcntl, {{{}, F_SETFL}}},
    {SYS_fcntl, {{{}, F_GETFD}}},
    {SYS_fcntl, {{{}, F_GETOWN_EX}}},
    {SYS_fcntl, {{{}, F_SETOWN_EX}}},
    {SYS_epoll_ctl},
    {SYS_connect},
    {SYS_sendmsg},
    {SYS_recvmsg},
    {SYS_ppoll},
    {SYS_dup3},
    {SYS_close},
    {SYS_getpeername},
    {SYS_getpid},
    {SYS_getppid},
    {SYS_rt_sigprocmask},
};

// Runs `install`, which puts the process under `program`. Strict mode has no program.
template <typename Install>
long install_filter(const sock_fprog* program, Install install) {
  const auto allows = [&](const SystemCall& call) {
    return program != nullptr && program->filter != nullptr &&
           is_harmless({program->filter, program->len}, call);
  };
  const bool allows_shim = std::ranges::all_of(kShimCalls, allows);
  if (!allows({SYS_execve})) process.may_exec = false;
  if (!allows({SYS_close_range})) process.may_close_range = false;
  for (const std::uint32_t family : {AF_INET, AF_INET6}) {
    if (!allows({SYS_socket, {family, SOCK_STREAM | SOCK_CLOEXEC, 0}})) process.may_renew = false;
  }
  if (!allows_shim) Conversation().ask({.ask = control::Ask::kSandboxed});
  // Cleared first, because the filter may apply to the other threads at once.
  const bool was_stopped = !allows_shim && process.may_call_helper.exchange(false);
  const long result = install();
  if (result < 0 && was_stopped) process.may_call_helper = true;
  if (result >= 0 && allows_shim) environment::add_checked_filter();
  return result;
}

template <typename Install>
long set_mode(bool strict, long program, Install install) {
  // Libraries pass no program to find out whether the kernel has seccomp.
  if (!strict && program == 0) return install();
  return install_filter(strict ? nullptr : reinterpret_cast<const sock_fprog*>(program), install);
}

}  // namespace

unsigned count_seccomp_filters() {
  const kernel::Fd file(kernel::call(SYS_openat, AT_FDCWD, "/proc/self/status", O_CLOEXEC));
  std::array<char, 8192> text{};
  kernel::retry(SYS_read, file.get(), text.data(), text.size() - 1);
  // Before Linux 5.9 there is only the mode, which at least tells some filters from none.
  for (const std::string_view field : {"\nSeccomp_filters:", "\nSeccomp:"}) {
    const char* found = std::strstr(text.data(), field.data());
    if (found != nullptr) return static_cast<unsigned>(std::atoi(found + field.size()));
  }
  return 0;
}

DTS_WRAP(DTS_UNINSTRUMENTED int, prctl, int option, ...) {
  long w[4];
  va_list arguments;
  va_start(arguments, option);
  for (long& word : w) word = va_arg(arguments, long);
  va_end(arguments);
  if (option != PR_SET_SECCOMP) return libc::prctl(option, w[0], w[1], w[2], w[3]);
  return static_cast<int>(set_mode(static_cast<int>(w[0]) == SECCOMP_MODE_STRICT, w[1],
                                   [&] { return libc::prctl(option, w[0], w[1], w[2], w[3]); }));
}

// libc has no function for seccomp(), so libseccomp and others call it this way.
DTS_WRAP(DTS_UNINSTRUMENTED long, syscall, long number, ...) {
  long w[6];
  va_list arguments;
  va_start(arguments, number);
  for (long& word : w) word = va_arg(arguments, long);
  va_end(arguments);
  const int operation = static_cast<int>(w[0]);
  if (number == SYS_prctl) return wrap_prctl(operation, w[1], w[2], w[3], w[4]);
  // Strict mode takes no flags. A call that gives some is another way to test for seccomp.
  const bool strict = operation == SECCOMP_SET_MODE_STRICT && static_cast<int>(w[1]) == 0;
  if (number != SYS_seccomp || (!strict && operation != SECCOMP_SET_MODE_FILTER)) {
    return libc::syscall(number, w[0], w[1], w[2], w[3], w[4], w[5]);
  }
  return set_mode(strict, w[2], [&] { return libc::syscall(number, w[0], w[1], w[2]); });
}

}  // namespace dts::preload
