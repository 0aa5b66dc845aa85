// The variable by which a process's descendants find its helper.
//
// This file reads and changes `environ` itself, because a program such as bash has its own getenv()
// and setenv(), which do not work before its main().
#pragma once

#include <optional>
#include <string_view>

#include "frontends/preload/control.h"

namespace dts::preload::environment {

struct Helper {
  control::Contact contact;
  uid_t user;
  // How many of the process's seccomp filters are known to allow the shim's calls.
  unsigned checked_filters;
};

// The value of `entry`, which has the form NAME=VALUE, if it has this name.
std::optional<std::string_view> value_of(std::string_view entry, std::string_view name);

// Nothing if there is no such variable, or if the settings that the helper read have changed since.
std::optional<Helper> inherited_helper();
void publish(const Helper& helper);
// Safe in a signal handler, and in a child of fork().
void add_checked_filter();

}  // namespace dts::preload::environment
