// Turns facts into findings. It does no I/O.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/cli/doctor/facts.h"

namespace dts::doctor {

enum class Status { kOk, kWarning, kError };
std::string_view to_string(Status status);

struct Finding {
  Status status = Status::kOk;
  std::string check;    // Scripts match on it.
  std::string subject;  // The path, port or file, where the check has several.
  std::string message;
  std::string fix;  // Empty exactly when the status is kOk.
};
using Findings = std::vector<Finding>;

Findings check(const Facts& facts);

// The parts of check(). Each appends to `out`.
void check_config(const Facts& facts, Findings& out);
void check_devices(const Facts& facts, Findings& out);
void check_limits(const Facts& facts, Findings& out);
void check_paths(const Facts& facts, Findings& out);
void check_sharing(const Facts& facts, Findings& out);
void check_mpi(const Facts& facts, Findings& out);
void check_peer(const Facts& facts, Findings& out);

// The message and the fix for a path that this host cannot carry now.
std::optional<std::pair<std::string, std::string>> obstacle_to(const Facts& facts,
                                                               const PathFacts& path);
// The status of a missing transport: an error if the config asks for it, and otherwise a warning.
Status status_without(const Facts& facts, TransportKind kind);
// What to do about an error that an RDMA device gave.
std::string fix_for_device(const Facts& facts, const Error& problem);
std::string fix_for_down_link(const Facts& facts, const std::string& interface);

}  // namespace dts::doctor
