// Lets an operator or the application override dts's choice of path.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/reactor.h"
#include "dts/cm/paths.h"
#include "dts/connection_info.h"
#include "dts/core/session.h"

namespace dts::runtime {

// Sets the session's path preference from the operator's pin if there is one, and otherwise from
// the application's pin or policy. The connection creates and owns it on first use. Only the
// worker's thread calls it.
class PathOverride {
 public:
  PathOverride(Reactor& reactor, core::Session& session, const std::vector<Path>& paths,
               std::function<ConnectionInfo()> info)
      : reactor_(reactor),
        session_(session),
        paths_(paths),
        info_(std::move(info)),
        timer_(reactor, [this] { ask_policy(); }) {}

  Result<> pin(std::string_view path) {
    const auto preference =
        path == "auto" ? policy::PathPreference{} : preference_for(path, Kind::kPin);
    if (!preference) return preference.error();
    set({}, *preference);
    return {};
  }

  void set_policy(PathPolicy policy) {
    if (!policy) return set({}, {Kind::kAuto});
    set_deferred_policy([this, policy = std::move(policy)] { answer(policy(info_())); });
  }
  // For a policy that runs outside the poll. `ask` only says that its turn has come, and answer()
  // takes its choice later.
  void set_deferred_policy(std::function<void()> ask) { set(std::move(ask), {Kind::kStay}); }
  void answer(const std::optional<std::string>& choice) {
    if (!ask_) return;
    auto preference =
        choice ? preference_for(*choice, Kind::kPolicy) : policy::PathPreference{Kind::kStay};
    if (!preference) {
      if (!std::exchange(warned_, true))
        log::warning("path policy: {}", preference.error().message);
      preference = policy::PathPreference{Kind::kStay};
    }
    if (std::exchange(preference_, *preference) != *preference) apply();
  }

  // Stops calling the policy, because the application may have destroyed what the policy uses.
  void stop_asking() { timer_.cancel(); }

  // The operator's pin takes precedence over the application's choice. An empty `path` removes it.
  void set_operator_pin(std::optional<std::size_t> path) {
    operator_pin_ = path;
    apply();
  }

  // The path to which this end has pinned the connection, if any.
  std::string_view pinned() const {
    if (operator_pin_) return paths_[*operator_pin_].name;
    return preference_.kind == Kind::kPin ? paths_[preference_.path].name : std::string_view();
  }
  bool has_operator_pin() const { return operator_pin_.has_value(); }

 private:
  using Kind = policy::PathPreference::Kind;
  static constexpr Duration kAskInterval = std::chrono::milliseconds(100);

  void set(std::function<void()> ask, const policy::PathPreference& preference) {
    ask_ = std::move(ask);
    timer_.arm(ask_ ? reactor_.now() : kNever);
    preference_ = preference;
    apply();
  }

  void apply() {
    session_.set_preference(
        operator_pin_
            ? policy::PathPreference{Kind::kOperator, static_cast<std::uint8_t>(*operator_pin_)}
            : preference_);
  }

  Result<policy::PathPreference> preference_for(std::string_view path, Kind kind) const {
    const auto index = find_path(paths_, path);
    if (!index) {
      return Error{Errc::kInvalidArgument,
                   "the connection has no path named \"" + log::printable(path) + '"'};
    }
    return policy::PathPreference{kind, static_cast<std::uint8_t>(*index)};
  }

  void ask_policy() {
    if (session_.ending()) return;
    timer_.arm(reactor_.now() + kAskInterval);
    ask_();
  }

  Reactor& reactor_;
  core::Session& session_;
  const std::vector<Path>& paths_;
  std::function<ConnectionInfo()> info_;
  std::function<void()> ask_;
  policy::PathPreference preference_;  // The application's.
  std::optional<std::size_t> operator_pin_;
  bool warned_ = false;
  Timer timer_;
};

}  // namespace dts::runtime
