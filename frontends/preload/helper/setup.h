// The helper's config and key, and what they allow.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "dts/context/context_impl.h"
#include "frontends/preload/control.h"
#include "frontends/preload/helper/message_memory.h"

namespace dts::preload {

class Setup {
 public:
  // Reads the config, and opens no device. A bad config or key is a problem() and not a failure, so
  // that the program still runs and `dts stat` can say why its sockets are plain.
  Setup();

  const std::shared_ptr<runtime::ContextImpl>& context() const { return context_; }
  PinBudget pin_budget() const;
  // Empty unless no socket can be protected.
  const std::string& problem() const { return problem_; }
  runtime::Key key() const { return context_->keys->state()->keys.front(); }
  // An invite or an answer, if one of this host's keys has sealed it.
  template <typename Message>
  std::optional<Message> decode(ByteView bytes) const {
    const auto state = context_->keys->state();
    for (const runtime::Key& each : state->keys) {
      if (auto message = Message::decode(bytes, each)) return message;
    }
    return std::nullopt;
  }
  // How long a process waits at exit while nothing is delivered.
  Duration exit_timeout() const { return exit_timeout_; }
  // From DTS_PRELOAD_WAIT: how long a new stream waits for dts before it uses plain TCP.
  Duration hold() const { return hold_; }

  bool is_in_subnets(const Address& peer) const;
  void describe_subnets(control::Settings& settings) const;
  // Why dts would add nothing for a socket at `local`, or else empty. The first time, it logs that.
  const std::string& find_obstacle(const Address& local, TimePoint now);

 private:
  struct Obstacle {
    std::string reason;
    TimePoint check_again_at{};
  };

  std::optional<Context> handle_;
  std::shared_ptr<runtime::ContextImpl> context_;
  std::string problem_;
  Duration exit_timeout_{};
  Duration hold_{};
  std::map<std::string, Obstacle> obstacles_;  // By local host.
};

}  // namespace dts::preload
