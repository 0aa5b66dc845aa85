// What the shim does before the program's main(): it attaches to the helper that the process has
// inherited, or else starts one.
#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>

#include "frontends/preload/shim/conversation.h"
#include "frontends/preload/shim/environment.h"
#include "frontends/preload/shim/exit.h"
#include "frontends/preload/shim/launch.h"
#include "frontends/preload/shim/new_sockets.h"
#include "frontends/preload/shim/process.h"
#include "frontends/preload/shim/sandbox.h"

namespace dts::preload {
namespace {

// A mapping is the mark of a process that may need the helper. Unlike a descriptor, it passes to
// every forked child and survives a program that closes everything.
bool attach(const environment::Helper& helper) {
  process.contact = helper.contact;
  process.helper_user = helper.user;
  process.may_call_helper = true;
  Conversation conversation;
  const bool attached =
      conversation.tell({.ask = control::Ask::kAttach}) && conversation.receive(process.settings) &&
      kernel::call(SYS_mmap, 0, 1, PROT_NONE, MAP_SHARED, conversation.received().get(), 0) >= 0;
  process.may_call_helper = attached;
  if (attached) environment::publish(helper);
  return attached;
}

bool find_helper() {
  const unsigned filters = count_seccomp_filters();
  const std::optional<environment::Helper> inherited = environment::inherited_helper();
  if (inherited && filters > inherited->checked_filters) return false;
  if (inherited && attach(*inherited)) return true;
  kernel::Fd hold;
  const std::optional<control::Contact> contact = launch_helper(hold);
  if (contact && attach({*contact, geteuid(), filters})) return true;
  hold.reset();  // It has the number of standard error, if the program started without one.
  for (const std::string_view part : {"dts: staying on plain TCP: cannot start ",
                                      const_cast<const char*>(process.helper_path.data()), "\n"}) {
    kernel::retry(SYS_write, STDERR_FILENO, part.data(), part.size());
  }
  return false;
}

// systemd passes a service its listeners from descriptor 3 on, and the service never calls
// listen().
void announce_inherited_listeners() {
  constexpr int kFirst = 3;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto count = environment::value_of(*entry, "LISTEN_FDS");
    for (int fd = kFirst; count && fd - kFirst < std::atoi(count->data()); ++fd) {
      if (!Conversation().tell({.ask = control::Ask::kListen}, {fd})) return;
    }
  }
}

[[gnu::constructor]] void start() {
  const int saved = errno;
  libc::look_up_all();
  locate_helper();
  if (find_helper()) {
    pthread_atfork(nullptr, nullptr, new_sockets::forget_all);
    deliver_at_exit();
    announce_inherited_listeners();
  }
  errno = saved;
}

}  // namespace

// AddressSanitizer refuses to run behind a preloaded library, in case that hides its malloc(). The
// shim hides nothing: each wrapper calls the next definition.
DTS_WRAP(DTS_UNINSTRUMENTED const char*, __asan_default_options, void) {
  return "verify_asan_link_order=0";
}

}  // namespace dts::preload
