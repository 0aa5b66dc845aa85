// Runs a connection's path policy and path listener outside the engine's lock.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "dts/progress/progress_engine.h"

namespace dts::progress {

// The front end owns one for each connection that needs it, and shares it with the callback queue.
//
// Each of the setters returns only once the function that it replaces has stopped running, so the
// application may then destroy what that used. They take the engine's lock themselves.
class PathCallbacks final : public Callback, public std::enable_shared_from_this<PathCallbacks> {
 public:
  using Listener = std::function<void(const ConnectionInfo&)>;

  PathCallbacks(ProgressEngine& engine, ConnectionId connection)
      : engine_(engine), connection_(connection) {}

  // These two are as in Worker.
  Result<> pin(std::string_view path);
  Result<> set_policy(PathPolicy policy);
  void set_listener(Listener listener);
  // Drops both functions. It takes no lock of the engine's.
  void clear();

  // These need the engine's lock. The first is for each kPathChanged and kSuspended.
  void on_path_change();
  // Calls nothing more, and has the functions destroyed outside the lock. It does not wait.
  void retire();

 private:
  template <typename Change>
  Result<> replace_policy(PathPolicy policy, Change change);
  void run() noexcept override;
  void run_due();
  void ask_policy();

  ProgressEngine& engine_;
  const ConnectionId connection_;

  // It is held while either function runs, and is taken before the engine's lock. The functions are
  // shared, because one may replace itself.
  std::recursive_mutex mutex_;
  std::shared_ptr<PathPolicy> policy_;
  std::shared_ptr<Listener> listener_;

  // Under the engine's lock.
  bool policy_due_ = false;
  bool retired_ = false;
  std::vector<ConnectionInfo> changes_;
};

}  // namespace dts::progress
