// Keeps what dts logs, for as long as it lives.
#pragma once

#include <spdlog/logger.h>
#include <spdlog/sinks/ringbuffer_sink.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "dts/logging.h"

namespace dts::test {

class Warnings {
 public:
  Warnings() {
    const auto logger = std::make_shared<spdlog::logger>("test", sink_);
    logger->set_level(spdlog::level::warn);
    set_logger(logger);
  }
  ~Warnings() { set_logger(nullptr); }

  std::vector<std::string> all() const { return sink_->last_formatted(); }
  std::size_t count(const std::string& words) const {
    return std::ranges::count_if(
        all(), [&](const std::string& line) { return line.find(words) != std::string::npos; });
  }

 private:
  std::shared_ptr<spdlog::sinks::ringbuffer_sink_mt> sink_ =
      std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(100);
};

}  // namespace dts::test
