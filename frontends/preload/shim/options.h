// The calls that ask about a socket or change it, other than reads and writes. Each is as libc's.
#pragma once

#include <sys/socket.h>

namespace dts::preload {

int get_option(int fd, int level, int name, void* value, socklen_t* size);
int set_option(int fd, int level, int name, const void* value, socklen_t size);
int control_file(int fd, int command, void* argument);
int control_device(int fd, unsigned long request, void* argument);
int shut_down(int fd, int how);

}  // namespace dts::preload
