// What a forked child must not share with its parent.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace dts {

// Guards the small tables that a whole process shares. Take no other lock under it.
std::unique_lock<std::mutex> lock_process();

// Remembers which process has used an object, so that a forked child can tell, with no system call,
// that the object is its parent's. Any thread may call.
class ProcessTag {
 public:
  void claim();
  // True in a child that was forked after claim().
  bool is_inherited() const;

 private:
  std::atomic<std::uint64_t> generation_ = 0;
};

// After this call, fork() does two things. It holds lock_process(), so that the child finds the
// tables consistent. And the child closes every descriptor marked with close_in_child(). Otherwise
// the child's copies would keep the parent's ports open after the parent had died, and peers would
// wait for ever. A thread with a descriptor table of its own must not call this.
void serve_forked_children();
void close_in_child(int fd, bool marked);

}  // namespace dts
