// What a forked child must not share with its parent.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace dts {

// Guards the small tables that a whole process shares. fork() holds it, so that the child finds the
// tables consistent. Take no other lock under it.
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

// A forked child closes every descriptor that is marked. Otherwise the child's copies would keep
// the parent's ports open after the parent had died, and peers would wait for ever.
void close_in_child(int fd, bool marked);

}  // namespace dts
