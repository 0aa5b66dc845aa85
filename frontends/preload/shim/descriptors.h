// Keeps the shim's descriptor table up to date as the program creates, copies and closes
// descriptors. Call these without the lock.
#pragma once

#include <sys/socket.h>

namespace dts::preload {

void on_socket(int fd);
void on_connect(int fd, const sockaddr* peer, socklen_t size);
void on_accept(int fd, const sockaddr_storage& peer);
void on_listen(int fd);
void on_epoll_create(int fd);

// Call before closing `fd`. False if it is one of the shim's own descriptors, which must stay open.
[[nodiscard]] bool before_close(int fd);
// Closes a range of descriptors except the shim's own, by calling `close_span` on each run between
// them.
int close_all_between(unsigned first, unsigned last, int (*close_span)(unsigned, unsigned));

// `to` is -1 if the kernel is to choose it. False if `from` is the shim's own.
[[nodiscard]] bool before_copy(int from, int to);
void after_copy(int from, int to);

// Call when `fd` is about to be used in a way that the shim cannot intercept. If it is a socket, it
// is handed back and never borrowed again. If it is an epoll set, so are its sockets.
void hand_back_for_good(int fd, const char* reason);
// As above, for a socket that will also be closed without the shim seeing it, as by fclose().
void hand_back_and_untrack(int fd, const char* reason);

}  // namespace dts::preload
