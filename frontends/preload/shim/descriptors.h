// Keeps the table in step as the program makes, copies and closes descriptors. None of this may
// have the lock.
#pragma once

#include <sys/socket.h>

namespace dts::preload {

void on_socket(int fd);
void on_connect(int fd, const sockaddr* peer, socklen_t size);
void on_accept(int fd, const sockaddr_storage& peer);
void on_listen(int fd);
void on_epoll_create(int fd);

// Before `fd` is closed. False if it is the shim's own, and so must stay open.
[[nodiscard]] bool before_close(int fd);
// Closes all but the shim's own, by calling `close_span(first, last)`.
int close_all_between(unsigned first, unsigned last, int (*close_span)(unsigned, unsigned));

// `to` is -1 if the kernel is to choose it. False if `from` is the shim's own.
[[nodiscard]] bool before_copy(int from, int to);
void after_copy(int from, int to);

// The descriptor is about to be used where the shim cannot follow. A socket goes back to the kernel
// for good, and so do those in an epoll set.
void hand_back_for_good(int fd, const char* reason);
// And it will be closed unseen.
void hand_back_and_untrack(int fd, const char* reason);

}  // namespace dts::preload
