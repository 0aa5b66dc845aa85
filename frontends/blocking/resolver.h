// A name lookup that keeps to its caller's deadline, which the system's resolver cannot.
#pragma once

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "base/thread.h"
#include "frontends/blocking/calls.h"

namespace dts::blocking {

// A lookup that is given up runs to its end on a thread of its own.
inline Result<std::vector<Address>> resolve_by(std::string_view text, TimePoint deadline) try {
  if (deadline == kNever || !Address::needs_lookup(text)) return Address::resolve_all(text);
  const auto lookup = std::make_shared<std::packaged_task<Result<std::vector<Address>>()>>(
      [text = std::string(text)] { return Address::resolve_all(text); });
  auto answer = lookup->get_future();
  auto thread = start_thread("dts-resolve", [lookup] { (*lookup)(); });
  if (!thread) return thread.error();
  thread->detach();
  if (answer.wait_until(deadline) == std::future_status::ready) return answer.get();
  return make_error(Errc::kTimedOut, "connect: timed out while looking up ", text);
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

}  // namespace dts::blocking
