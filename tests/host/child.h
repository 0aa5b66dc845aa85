// A forked process for a test to run a peer in.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <optional>

namespace dts::test {

class Child {
 public:
  // `body` returns the exit status, unless it ends the process itself.
  explicit Child(const std::function<int()>& body) : pid_(::fork()) {
    if (pid_ != 0) return;
    ::alarm(120);
    try {
      ::_exit(body());
    } catch (...) {
      ::_exit(125);  // The parent's tests must not go on here.
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (status_ || pid_ < 0) return;
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  void signal(int number) const { ::kill(pid_, number); }
  // As waitpid() gives it, so zero for a success. Nothing while the process runs.
  std::optional<int> status() { return wait(WNOHANG); }
  std::optional<int> wait(int options = 0) {
    if (int status = 0; !status_ && ::waitpid(pid_, &status, options) == pid_) status_ = status;
    return status_;
  }

 private:
  pid_t pid_;
  std::optional<int> status_;
};

}  // namespace dts::test
