// Puts another socket under one of the program's descriptors.
#pragma once

#include "frontends/preload/shim/conversation.h"
#include "frontends/preload/shim/new_sockets.h"

namespace dts::preload {

// Keeps the descriptor's flags, its owner for signals, and the epoll entry that `entry` records. On
// failure nothing has changed.
bool replace_socket(int fd, int replacement, const new_sockets::Entry* entry);

// Replaces `fd` with the local socket that the helper has just sent, and tells the helper.
bool take_local_socket(Conversation& conversation, int fd, const new_sockets::Entry* entry);

}  // namespace dts::preload
