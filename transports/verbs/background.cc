#include "transports/verbs/background.h"

#include <pthread.h>

#include <csignal>
#include <system_error>

namespace dts::transport::verbs {

Result<std::thread> start_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  Result<std::thread> result = std::thread();
  try {
    result = std::thread(std::move(body));
  } catch (const std::system_error& error) {
    result = error_from_errno("starting the RDMA thread", error.code().value());
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return result;
}

Result<> Background::start() {
  if (started()) return {};
  auto reactor = Reactor::create();
  if (!reactor) return reactor.error();
  reactor_ = std::move(*reactor);
  auto thread = start_thread([this] { run(); });
  if (!thread) return thread.error();
  thread_ = std::move(*thread);
  return {};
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
