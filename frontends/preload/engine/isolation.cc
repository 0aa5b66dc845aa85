// The linker's --wrap option redirects the engine's calls of four libc functions to this file.
#include "frontends/preload/engine/isolation.h"

#include <pthread.h>
#include <spdlog/sinks/sink.h>

#include <cerrno>
#include <memory>
#include <new>

#include "base/log.h"

namespace dts::preload {
namespace {

ShimApi* the_shim = nullptr;

// Passes log lines to the shim, because the program's standard error is not in the descriptor table
// of the engine's threads.
class ShimSink final : public spdlog::sinks::sink {
 public:
  void log(const spdlog::details::log_msg& message) override {
    the_shim->log_line({message.payload.data(), message.payload.size()});
  }
  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}
};

struct ThreadStart {
  void* (*body)(void*);
  void* argument;
};

void* run_marked(void* packed) {
  const ThreadStart start = *std::unique_ptr<ThreadStart>(static_cast<ThreadStart*>(packed));
  the_shim->mark_thread();
  return start.body(start.argument);
}

}  // namespace

void isolate(ShimApi& shim) {
  the_shim = &shim;
  log::set_logger(log::make_logger(std::make_shared<ShimSink>()));
}

// NOLINTBEGIN(readability-identifier-naming): the linker's names.
extern "C" {

// The engine's threads run until the process is gone, so nothing may be destroyed at exit.
int __wrap___cxa_atexit(void (* /*call*/)(void*), void* /*argument*/, void* /*library*/) {
  return 0;
}

// Programs such as nginx clear or move their environment, and another thread may be changing it.
const char* __wrap_getenv(const char* name) {
  return the_shim != nullptr ? the_shim->variable(name) : nullptr;
}
const char* __wrap_secure_getenv(const char* name) { return __wrap_getenv(name); }

int __real_pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                          void* argument) {
  auto* start = new (std::nothrow) ThreadStart{body, argument};
  if (start == nullptr) return EAGAIN;
  const int failure = __real_pthread_create(thread, attributes, run_marked, start);
  if (failure != 0) delete start;
  return failure;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace dts::preload
