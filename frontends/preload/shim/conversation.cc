#include "frontends/preload/shim/conversation.h"

#include <poll.h>

#include <cstring>

#include "frontends/preload/shim/process.h"

namespace dts::preload {
namespace {

struct Rights {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> bytes{};
};

}  // namespace

Conversation::Conversation() {
  if (!process.may_call_helper) return;
  // Non-blocking, so that the full backlog of a stopped helper fails the connect.
  socket_.reset(
      kernel::call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const control::UnixAddress address(process.contact);
  // Once the helper has gone, another user may take its name. That one must get no socket.
  ucred owner{};
  const bool reached =
      socket_ && kernel::call(SYS_connect, socket_.get(), address.data(), address.size) == 0 &&
      kernel::get_option(socket_.get(), SOL_SOCKET, SO_PEERCRED, owner) &&
      owner.uid == process.helper_user;
  if (!reached) socket_.reset();
}

bool Conversation::tell(control::Request request, std::initializer_list<int> descriptors) {
  if (!socket_) return false;
  request.secret = process.contact.secret;
  iovec bytes{&request, sizeof request};
  msghdr message{.msg_iov = &bytes, .msg_iovlen = 1};
  Rights rights;
  if (const std::size_t size = descriptors.size() * sizeof(int); size != 0) {
    message.msg_control = &rights;
    message.msg_controllen = CMSG_SPACE(size);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), descriptors.begin(), size);
  }
  return kernel::retry(SYS_sendmsg, socket_.get(), &message, MSG_NOSIGNAL) > 0;
}

bool Conversation::receive(void* reply, std::size_t size, int seconds) {
  received_.reset();
  pollfd wanted{socket_.get(), POLLIN, 0};
  timespec left{seconds, 0};  // The kernel counts it down, so signals do not extend the wait.
  if (kernel::retry(SYS_ppoll, &wanted, 1, seconds == kNoTimeLimit ? nullptr : &left, 0, 0) != 1) {
    return false;
  }
  iovec bytes{reply, size};
  Rights rights;
  msghdr message{
      .msg_iov = &bytes, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
  const long got = kernel::retry(SYS_recvmsg, socket_.get(), &message, MSG_CMSG_CLOEXEC);
  if (got <= 0) return false;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message);
      header != nullptr && header->cmsg_len >= CMSG_LEN(sizeof(int))) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    received_.reset(descriptor);
  }
  return static_cast<std::size_t>(got) == size && (message.msg_flags & MSG_CTRUNC) == 0;
}

}  // namespace dts::preload
