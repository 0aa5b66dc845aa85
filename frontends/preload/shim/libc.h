// How the shim wraps a libc function, and reaches the definition that it hides.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>

// The function is wrap_NAME in C++, so it cannot clash with what libc's headers declare.
#define DTS_WRAP(result, name, ...)                                                         \
  extern "C" [[gnu::visibility("default")]] result wrap_##name(__VA_ARGS__) __asm__(#name); \
  result wrap_##name(__VA_ARGS__)

// Another name for a wrapper in the same file.
#define DTS_ALIAS(name, other)             \
  extern "C" [[gnu::visibility("default"), \
               gnu::alias(#other)]] decltype(wrap_##other) wrap_##name __asm__(#name)

// A sanitizer's runtime calls some wrapped functions before it can serve instrumented code.
#define DTS_UNINSTRUMENTED __attribute__((no_sanitize("address", "thread", "undefined")))

namespace dts::preload::libc {

// Calls the next definition of a wrapped function, which it looks up on first use.
template <typename Function>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}

  DTS_UNINSTRUMENTED Function* get() {
    void* found = __atomic_load_n(&address_, __ATOMIC_RELAXED);
    if (found == nullptr) [[unlikely]]
      __atomic_store_n(&address_, found = dlsym(RTLD_NEXT, name_), __ATOMIC_RELAXED);
    return reinterpret_cast<Function*>(found);
  }
  template <typename... Arguments>
  DTS_UNINSTRUMENTED auto operator()(Arguments... arguments) {
    return get()(arguments...);
  }

 private:
  const char* name_;
  void* address_ = nullptr;
};

// clang-format off
#define DTS_WRAPPED_CALLS(X) \
  X(accept) X(accept4) X(connect) X(dup) X(dup2) X(dup3) X(epoll_ctl) X(_exit) X(fcntl) \
  X(getpeername) X(getsockname) X(getsockopt) X(listen) X(socket) X(syscall)
// clang-format on

// NOLINTBEGIN(readability-identifier-naming): libc's names.
#define DTS_DECLARE(name) inline constinit Next<decltype(::name)> name{#name};
DTS_WRAPPED_CALLS(DTS_DECLARE)
#undef DTS_DECLARE
inline constinit Next<int(int, ...)> prctl{"prctl"};
// NOLINTEND(readability-identifier-naming)

// Called at start-up, because dlsym() is unsafe in a signal handler or a child of vfork().
inline void look_up_all() {
#define DTS_LOOK_UP(name) name.get();
  DTS_WRAPPED_CALLS(DTS_LOOK_UP)
#undef DTS_LOOK_UP
  prctl.get();
}

}  // namespace dts::preload::libc
