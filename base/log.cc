#include "base/log.h"

#include <pthread.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "base/out_of_memory.h"

namespace dts::log {
namespace {

struct Destination {
  std::mutex mutex;  // Also held while the standard logger writes.
  std::shared_ptr<spdlog::logger> chosen;
  std::shared_ptr<spdlog::logger> standard;
};

// Never destroyed, because worker threads may log while the process exits.
Destination& destination() {
  static auto* const kDestination = [] {
    auto* const made = new Destination;
    // A forked child lacks the thread that may be in the middle of a line, so it starts afresh.
    pthread_atfork(nullptr, nullptr, [] {
      std::construct_at(&destination().mutex);
      std::construct_at(&destination().standard);
    });
    return made;
  }();
  return *kDestination;
}

void send(spdlog::level::level_enum severity, std::string_view line) {
  Destination& to = destination();
  std::unique_lock lock(to.mutex);
  if (const auto chosen = to.chosen) {
    lock.unlock();
    return chosen->log(severity, line);
  }
  if (!to.standard) to.standard = make_logger(std::make_shared<spdlog::sinks::stderr_sink_st>());
  to.standard->log(severity, line);
}

}  // namespace

void write(Level level, std::string_view line) {
  const auto severity = level == Level::kDebug  ? spdlog::level::debug
                        : level == Level::kInfo ? spdlog::level::info
                                                : spdlog::level::warn;
  if_memory_allows([&] { send(severity, line); });
}

void write_formatted(Level level, fmt::string_view format, fmt::format_args arguments) {
  if_memory_allows([&] { write(level, fmt::vformat(format, arguments)); });
}

void set_logger(std::shared_ptr<spdlog::logger> logger) {
  const std::lock_guard lock(destination().mutex);
  destination().chosen.swap(logger);
}

std::shared_ptr<spdlog::logger> make_logger(std::shared_ptr<spdlog::sinks::sink> sink) {
  auto logger = std::make_shared<spdlog::logger>("dts", std::move(sink));
  logger->set_level(spdlog::level::warn);
  if (const char* name = std::getenv("DTS_LOG"); name != nullptr && *name != '\0') {
    const auto level = spdlog::level::from_str(name);
    if (level != spdlog::level::off || std::string_view(name) == "off") {
      logger->set_level(level);
    } else {
      logger->warn("DTS_LOG is '{}'; expected debug, info, warn or off", printable(name));
    }
  }
  return logger;
}

std::string printable(std::string_view text) {
  std::string clean(text);
  std::ranges::replace_if(
      clean, [](unsigned char c) { return c < 0x20 || c == 0x7f; }, '?');
  return clean;
}

}  // namespace dts::log
