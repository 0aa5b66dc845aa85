// What the shim knows of its process and that process's helper.
#pragma once

#include <atomic>
#include <climits>

#include "frontends/preload/control.h"

namespace dts::preload {

// Written at start-up, before the program has threads. Only the atomics change later.
struct Process {
  control::Contact contact{};
  uid_t helper_user = 0;
  control::Settings settings;
  std::array<char, PATH_MAX> helper_path{};

  // False with no helper, or under a seccomp filter that would punish the calls that reach it.
  std::atomic<bool> may_call_helper = false;
  std::atomic<bool> may_exec = true;
  std::atomic<bool> may_close_range = true;
  std::atomic<bool> may_renew = true;  // Whether it may open a TCP socket.
};

inline constinit Process process;

}  // namespace dts::preload
