// One TCP connection with both of its ends, used either through the shim or past it.
#pragma once

#include <array>
#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

namespace dts::differential {

// What a call did.
struct Outcome {
  long result = 0;
  int error = 0;
  std::string bytes;  // Those read.
  int sigpipes = 0;

  bool operator==(const Outcome&) const = default;
};
std::ostream& operator<<(std::ostream& out, const Outcome& outcome);

enum class Set : std::uint8_t { kLevel, kEdge, kOneShot };
enum class ReadCall : std::uint8_t { kRead, kReadv, kRecv, kRecvfrom, kRecvmsg, kRecvmmsg, kCount };
enum class WriteCall : std::uint8_t {
  kWrite,
  kWritev,
  kSend,
  kSendto,
  kSendmsg,
  kSendmmsg,
  kSendfile,
  kCount
};

class SocketPair {
 public:
  SocketPair(bool shimmed, int family);
  SocketPair(const SocketPair&) = delete;
  SocketPair& operator=(const SocketPair&) = delete;
  ~SocketPair();

  // End 0 has connected, and end 1 accepted. Neither blocks, unless told to.
  bool is_open(int end) const { return fds_[end] >= 0; }
  int fd(int end) const { return fds_[end]; }
  void set_blocking(int end, bool blocks);

  Outcome read(int end, ReadCall call, std::size_t size, int flags);
  Outcome write(int end, WriteCall call, const std::string& bytes, int flags);
  Outcome shut_down(int end, int how);
  Outcome take_error(int end);
  void set_options(int end, bool lingers, int linger_s, bool keeps_alive);
  void replace_by_copy(int end);
  void close(int end);

  // 0 takes the end out of the set.
  Outcome set_interest(Set set, int end, std::uint32_t events);
  std::array<std::uint32_t, 2> wait(Set set);

  long unread(int end);
  // All that can be seen without changing anything: poll, select, level and nested epoll, FIONREAD
  // and the options.
  std::string look();

 private:
  struct Calls;
  static const Calls& calls(bool shimmed);

  const Calls& c_;
  std::array<int, 2> fds_{-1, -1};
  std::array<int, 3> sets_{};
  std::array<std::array<std::uint32_t, 2>, 3> interests_{};
  int outer_set_ = -1;
};

}  // namespace dts::differential
