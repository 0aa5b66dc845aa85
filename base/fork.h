// What a forked child must not share with its parent.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace dts {

// Guards the small tables that a whole process shares. Take no other lock under it.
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

// From this call on, lock_process() is held across fork(), so that a child finds the tables whole.
// And a child closes the descriptors that are marked: its copies would keep the parent's ports open
// after the parent had died, and peers would wait for ever. A thread with a descriptor table of its
// own must not call it.
void serve_forked_children();
void close_in_child(int fd, bool marked);

}  // namespace dts
