// What a forked child must not share with its parent.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace dts {

// Guards the small tables that a whole process shares. It is held across fork(), so a child finds
// them whole. Take no other lock under it.
std::unique_lock<std::mutex> lock_process();

// Remembers which process has used something, and tells with no system call.
class ProcessTag {
 public:
  void claim();
  // True in a child that was forked after claim().
  bool is_inherited() const;

 private:
  std::atomic<std::uint64_t> generation_ = 0;
};

// Once enabled, a forked child closes the descriptors that are marked. Its copies would keep the
// parent's ports and connections open after the parent had died, and peers would wait for ever. A
// thread with a descriptor table of its own must not enable it.
void enable_close_in_child();
void close_in_child(int fd, bool marked);

}  // namespace dts
