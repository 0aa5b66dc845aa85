// Keeps exceptions, which here mean that memory has run out, from reaching the program.
#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <exception>

#include "frontends/preload/engine_api.h"

namespace dts::preload {

// Wraps the real engine and catches whatever it throws, since the shim is built without exceptions.
// After an exception the engine's state is unknown, so it is never called again, and each wait()
// reports kBroken.
//
// dts_preload_open_engine() makes the one instance, which is never destroyed. The threading rules
// are those of EngineApi.
class ExceptionBarrier final : public EngineApi {
 public:
  ExceptionBarrier(EngineApi& inner, ShimApi& shim) : inner_(inner), shim_(shim) {}

  Settings settings() const override { return inner_.settings(); }
  bool start(int wake_fd) override {
    wake_fd_ = wake_fd;
    bool started = false;
    attempt([&] { started = inner_.start(wake_fd); });
    return started;
  }
  std::span<const EngineEvent> wait(Duration timeout) override {
    std::span<const EngineEvent> events;
    attempt([&] { events = inner_.wait(timeout); });
    if (!broken_) return events;
    pollfd woken{wake_fd_, POLLIN, 0};
    eventfd_t count = 0;
    const auto ms = std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
    if (poll(&woken, 1, static_cast<int>(ms)) > 0) eventfd_read(wake_fd_, &count);
    return kAllLost;
  }

  void start_upgrade(UpgradeId upgrade, const Endpoints& endpoints) override {
    attempt([&] { inner_.start_upgrade(upgrade, endpoints); });
  }
  void watch(UpgradeId upgrade, int socket) override {
    attempt([&] { inner_.watch(upgrade, socket); });
  }
  void send(UpgradeId upgrade, const StreamMessage& message) override {
    attempt([&] { inner_.send(upgrade, message); });
  }
  void disconnect(UpgradeId upgrade) override {
    attempt([&] { inner_.disconnect(upgrade); });
  }
  void release(UpgradeId upgrade, bool flush) override {
    attempt([&] { inner_.release(upgrade, flush); });
  }
  void show_sockets(std::span<const ListedSocket> sockets) override {
    attempt([&] { inner_.show_sockets(sockets); });
  }
  void remove_stats_file() override {
    attempt([&] { inner_.remove_stats_file(); });
  }

  void unwatch(UpgradeId upgrade) override {
    if (!broken_) inner_.unwatch(upgrade);
  }
  bool path_in_doubt(UpgradeId upgrade) override {
    return !broken_ && inner_.path_in_doubt(upgrade);
  }
  bool flushing() const override { return !broken_ && inner_.flushing(); }

 private:
  static constexpr std::array<EngineEvent, 1> kAllLost = {
      {{.kind = EngineEvent::Kind::kBroken, .upgrade = 0}}};

  template <typename Call>
  void attempt(Call call) {
    if (broken_) return;
    try {
      call();
    } catch (const std::exception& failure) {
      broken_ = true;
      shim_.log_line(failure.what());
    }
  }

  EngineApi& inner_;
  ShimApi& shim_;
  int wake_fd_ = -1;
  bool broken_ = false;
};

}  // namespace dts::preload
