#include "frontends/preload/shim/replace.h"

#include "frontends/preload/shim/aliases.h"

namespace dts::preload {

bool replace_socket(int fd, int replacement, const new_sockets::Entry* entry) {
  const long status = kernel::call(SYS_fcntl, fd, F_GETFL);
  const long flags = kernel::call(SYS_fcntl, fd, F_GETFD);
  if (status < 0 || flags < 0 || kernel::call(SYS_fcntl, replacement, F_SETFL, status) != 0) {
    return false;
  }
  if (f_owner_ex owner{};
      entry != nullptr && kernel::call(SYS_fcntl, fd, F_GETOWN_EX, &owner) == 0 && owner.pid != 0) {
    kernel::call(SYS_fcntl, replacement, F_SETOWN_EX, &owner);
  }
  // An epoll entry belongs to the socket and not to the descriptor, so it must be made again.
  const bool in_epoll = entry != nullptr && entry->in_epoll &&
                        kernel::call(SYS_epoll_ctl, entry->epoll, EPOLL_CTL_DEL, fd, 0) == 0;
  const bool replaced =
      kernel::retry(SYS_dup3, replacement, fd, (flags & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0) == fd;
  if (in_epoll) kernel::call(SYS_epoll_ctl, entry->epoll, EPOLL_CTL_ADD, fd, &entry->event);
  return replaced;
}

bool take_local_socket(Conversation& conversation, int fd, const new_sockets::Entry* entry) {
  if (!replace_socket(fd, conversation.received().get(), entry)) return false;
  remember_addresses(conversation.reply());
  conversation.tell({.ask = control::Ask::kCommit});
  return true;
}

}  // namespace dts::preload
