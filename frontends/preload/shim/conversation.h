// The shim's side of a conversation with the helper.
#pragma once

#include <initializer_list>

#include "frontends/preload/control.h"
#include "frontends/preload/shim/kernel.h"

namespace dts::preload {

// Lives on the stack of one wrapper. It takes no lock and does not allocate, so a signal handler or
// a forked child may have one. If the helper cannot be reached, every call fails.
class Conversation {
 public:
  static constexpr int kNoTimeLimit = -1;
  // A helper that is silent for this long is taken to be stopped, and the socket stays plain.
  static constexpr int kReplySeconds = 5;

  Conversation();

  bool tell(control::Request request, std::initializer_list<int> descriptors = {});
  template <typename T>
  bool receive(T& reply, int seconds = kReplySeconds) {
    return receive(&reply, sizeof reply, seconds);
  }
  // Returns whether the helper said yes.
  bool ask(const control::Request& request, std::initializer_list<int> descriptors = {}) {
    return tell(request, descriptors) && receive(reply_) && reply_.yes != 0;
  }

  const control::Reply& reply() const { return reply_; }
  // The descriptor that came with the last reply, if any.
  const kernel::Fd& received() const { return received_; }

 private:
  bool receive(void* reply, std::size_t size, int seconds);

  kernel::Fd socket_;
  kernel::Fd received_;
  control::Reply reply_;
};

}  // namespace dts::preload
