// The process's own streams and signals.
#pragma once

#include <atomic>
#include <stdexcept>
#include <string>
#include <string_view>

namespace dts::cli {

// A result cannot be written. The command exits with kExitUnwritten.
class OutputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Turns SIGPIPE and SIGXFSZ into errors from write(), and fills any closed descriptor from 0 to 2
// so that no socket gets its number.
void prepare_process();

// Each connection takes several descriptors, and the usual soft limit is 1024.
void raise_descriptor_limit();

// Empty if it is not set.
std::string environment(const char* name);
// Standard output is a terminal that understands escape sequences.
bool on_terminal();
bool wants_colour();  // That, unless NO_COLOR is set.

bool is_open_for_writing(int fd);
// Waits for room even if `fd` is non-blocking. On false, errno says why.
bool write_all(int fd, std::string_view text);

// Writes to standard output at once, and throws OutputError if it cannot.
void print_result(std::string_view text);
// Writes a line to standard error, and ignores a failure.
void print_diagnostic(std::string_view line);

// From now on SIGINT and SIGTERM set the flag. Another one a second or more later kills.
const std::atomic<bool>& catch_stop_signals();

}  // namespace dts::cli
