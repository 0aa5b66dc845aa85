// getsockopt(), setsockopt(), fcntl(), ioctl() and shutdown(), for sockets that may be borrowed.
// Each returns and sets errno as libc's does. Call them without the lock.
#pragma once

#include <sys/socket.h>

namespace dts::preload {

int get_option(int fd, int level, int name, void* value, socklen_t* size);
int set_option(int fd, int level, int name, const void* value, socklen_t size);
int control_file(int fd, int command, void* argument);
int control_device(int fd, unsigned long request, void* argument);
int shut_down(int fd, int how);

}  // namespace dts::preload
