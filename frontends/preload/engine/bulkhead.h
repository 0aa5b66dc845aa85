// Keeps exceptions, which here mean that memory has run out, from reaching the program.
#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <exception>

#include "frontends/preload/carrier.h"

namespace dts::preload {

// After one, the carrier's state is unknown, and it is never used again. Every deal is then lost.
class Bulkhead final : public Carrier {
 public:
  Bulkhead(Carrier& inner, Host& host) : inner_(inner), host_(host) {}

  Settings settings() const override { return inner_.settings(); }
  bool start(int knock) override {
    knock_ = knock;
    bool started = false;
    attempt([&] { started = inner_.start(knock); });
    return started;
  }
  std::span<const News> wait(Duration timeout) override {
    std::span<const News> news;
    attempt([&] { news = inner_.wait(timeout); });
    if (!broken_) return news;
    pollfd knock{knock_, POLLIN, 0};
    eventfd_t count = 0;
    const auto ms = std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
    if (poll(&knock, 1, static_cast<int>(ms)) > 0) eventfd_read(knock_, &count);
    return kAllLost;
  }

  void court(DealId deal, const Endpoints& endpoints) override {
    attempt([&] { inner_.court(deal, endpoints); });
  }
  void watch(DealId deal, int socket) override {
    attempt([&] { inner_.watch(deal, socket); });
  }
  void send(DealId deal, const Message& message) override {
    attempt([&] { inner_.send(deal, message); });
  }
  void hang_up(DealId deal) override {
    attempt([&] { inner_.hang_up(deal); });
  }
  void release(DealId deal, bool flush) override {
    attempt([&] { inner_.release(deal, flush); });
  }
  void show(std::span<const Listed> sockets) override {
    attempt([&] { inner_.show(sockets); });
  }
  void retire() override {
    attempt([&] { inner_.retire(); });
  }

  void unwatch(DealId deal) override {
    if (!broken_) inner_.unwatch(deal);
  }
  bool link_in_doubt(DealId deal) override { return !broken_ && inner_.link_in_doubt(deal); }
  bool flushing() const override { return !broken_ && inner_.flushing(); }

 private:
  static constexpr std::array<News, 1> kAllLost = {{{.kind = News::Kind::kBroken, .deal = 0}}};

  template <typename Call>
  void attempt(Call call) {
    if (broken_) return;
    try {
      call();
    } catch (const std::exception& failure) {
      broken_ = true;
      host_.say(failure.what());
    }
  }

  Carrier& inner_;
  Host& host_;
  int knock_ = -1;
  bool broken_ = false;
};

}  // namespace dts::preload
