// The helper's side of a conversation with a shim.
#pragma once

#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/fd.h"
#include "frontends/preload/control.h"
#include "frontends/preload/helper/loop.h"

namespace dts::preload {

// The helper trusts neither a request nor its descriptors, since the program may be sandboxed and
// hostile. It never blocks on a caller.
class Caller {
 public:
  struct Message {
    control::Request request;
    std::vector<Fd> descriptors;
  };

  // `secret` must outlive it.
  Caller(Loop& loop, Fd socket, const control::Secret& secret);

  pid_t pid() const { return credentials_.pid; }
  uid_t user() const { return credentials_.uid; }

  // Whoever goes on with the conversation gives the task to schedule when there is news.
  void notify(Task& task) { task_ = &task; }
  // The next request, if one has come.
  std::optional<Message> receive();
  // Also true after a request that is malformed or lacks the secret.
  bool has_hung_up() const { return hung_up_; }

  template <typename T>
  void reply(const T& value, const Fd& descriptor = {}) {
    send(std::as_bytes(std::span(&value, 1)), descriptor);
  }
  void reply(bool yes) { reply(control::Reply{.yes = yes ? 1 : 0}); }

 private:
  void send(ByteView bytes, const Fd& descriptor);

  Fd socket_;
  const control::Secret& secret_;
  ucred credentials_;
  Watch watch_;
  Task* task_ = nullptr;
  bool readable_ = true;
  bool hung_up_ = false;
};

}  // namespace dts::preload
