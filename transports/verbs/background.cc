#include "transports/verbs/background.h"

#include <pthread.h>

#include <csignal>
#include <system_error>

namespace dts::transport::verbs {

Result<> Background::start() {
  if (started()) return {};
  auto reactor = Reactor::create();
  if (!reactor) return reactor.error();
  reactor_ = std::move(*reactor);

  // The thread inherits this mask, so it never takes a signal that the application waits for.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  Result<> result;
  try {
    thread_ = std::thread([this] { run(); });
  } catch (const std::system_error& error) {
    result = error_from_errno("starting the RDMA thread", error.code().value());
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return result;
}

void Background::stop() {
  if (!started()) return;
  post([this] { stopping_ = true; });
  thread_.join();
}

void Background::run() {
  pthread_setname_np(pthread_self(), "dts-verbs");
  while (!stopping_) {
    reactor_->run_descriptors(kNever);
    reactor_->update_now();
    reactor_->run_timers();
  }
}

void Mailbox::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (reactor_ == nullptr) return;
  reactor_->post([self = shared_from_this(), task = std::move(task)] {
    if (self->reactor_ != nullptr) task();
  });
}

void Mailbox::close() {
  const std::lock_guard lock(mutex_);
  reactor_ = nullptr;
}

}  // namespace dts::transport::verbs
