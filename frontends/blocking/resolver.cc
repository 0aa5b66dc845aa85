#include "frontends/blocking/resolver.h"

#include <mutex>
#include <string>

#include "base/thread.h"

namespace dts::blocking {
namespace {

// The caller and the lookup's thread share it.
struct Lookup {
  std::mutex mutex;                  // Taken before the engine's lock.
  progress::ProgressEngine* engine;  // Null once the caller has gone.
  // Under the engine's lock.
  progress::Waiter waiter;
  std::optional<Result<std::vector<Address>>> answer;

  void run(const std::string& text) {
    auto found = catch_out_of_memory([&] { return Address::resolve_all(text); });
    const std::lock_guard caller_stays(mutex);
    if (engine == nullptr) return;
    const progress::Lock lock(*engine);
    answer = std::move(found);
    engine->wake(waiter);
  }
};

}  // namespace

Result<std::vector<Address>> resolve_by(EngineState& engine, std::string_view text,
                                        TimePoint deadline) try {
  const bool may_give_up =
      deadline != kNever || progress::InterruptFlag::of_this_thread() != nullptr;
  if (!may_give_up || !Address::needs_lookup(text) || !engine.progress().can_lock()) {
    return Address::resolve_all(text);
  }
  const auto lookup = std::make_shared<Lookup>();
  lookup->engine = &engine.progress();
  auto thread =
      start_thread("dts-resolve", [lookup, name = std::string(text)] { lookup->run(name); });
  if (!thread) return thread.error();
  thread->detach();
  Errc outcome = Errc::kOk;
  {
    progress::Lock lock(engine.progress());
    outcome = engine.progress().wait(lock, lookup->waiter, deadline,
                                     [&] { return lookup->answer.has_value(); });
  }
  const std::lock_guard leaving(lookup->mutex);
  lookup->engine = nullptr;
  if (outcome == Errc::kOk) return std::move(*lookup->answer);
  return make_error(outcome, "connect: ", to_string(outcome), " while looking up ", text);
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

}  // namespace dts::blocking
