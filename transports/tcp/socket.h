// Opening TCP sockets, and naming their failures.
#pragma once

#include <cerrno>
#include <string_view>

#include "base/fd.h"
#include "transports/ip/binding.h"
#include "transports/transport.h"

namespace dts::transport::tcp {

// These sockets never block, and close on exec.
Result<Fd> open_listening(const PathSpec& spec, Address local);
// The connection may still be under way.
Result<Fd> open_connecting(const PathSpec& spec, Address local, Address remote);
// Checks a socket that the application has connected, and gives it the options of the others.
Result<> take_over(const Fd& socket);

// Whether the connection is established, and the peer's host has answered the latest packet.
bool is_answered(const Fd& socket);

// The time since the connection was established, or since it last brought bytes.
Duration silence_of(const Fd& socket);

// Closes with a reset, so that bytes still queued in the kernel never leave.
void reset_connection(Fd socket);

inline bool try_again(int error_number) { return error_number == EAGAIN || error_number == EINTR; }
// Why a connection with `remote` ended. An `error_number` of 0 stands for the end of the stream.
Error stream_error(const Address& remote, int error_number);

}  // namespace dts::transport::tcp
