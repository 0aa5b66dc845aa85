// Turns an operator's pin, or else the application's pin or policy, into a session's wish.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/reactor.h"
#include "dts/connection_info.h"
#include "dts/core/session.h"
#include "dts/cm/routes.h"

namespace dts::runtime {

class Helm {
 public:
  Helm(Reactor& reactor, core::Session& session, const std::vector<Route>& routes,
       std::function<ConnectionInfo()> info)
      : reactor_(reactor),
        session_(session),
        routes_(routes),
        info_(std::move(info)),
        timer_(reactor, [this] { ask_policy(); }) {}

  Result<> pin(std::string_view path) {
    const auto wish = path == "auto" ? policy::Wish{} : wish_for(path, Kind::kPin);
    if (!wish) return wish.error();
    set({}, *wish);
    return {};
  }

  void set_policy(PathPolicy policy) {
    const Kind kind = policy ? Kind::kStay : Kind::kAuto;
    set(std::move(policy), {kind});
  }

  // What the policy uses may be gone.
  void stop_asking() { timer_.cancel(); }

  // Overrules the application for as long as it stands. Null ends it.
  void overrule(std::optional<std::size_t> path) {
    overruled_ = path;
    apply();
  }

  // The path that it is pinned to from this end, if any.
  std::string_view pinned() const {
    if (overruled_) return routes_[*overruled_].name;
    return wish_.kind == Kind::kPin ? routes_[wish_.path].name : std::string_view();
  }
  bool is_overruled() const { return overruled_.has_value(); }

 private:
  using Kind = policy::Wish::Kind;
  static constexpr Duration kAskInterval = std::chrono::milliseconds(100);

  void set(PathPolicy policy, const policy::Wish& wish) {
    policy_ = std::move(policy);
    timer_.arm(policy_ ? reactor_.now() : kNever);
    wish_ = wish;
    apply();
  }

  void apply() {
    session_.set_wish(
        overruled_ ? policy::Wish{Kind::kOperator, static_cast<std::uint8_t>(*overruled_)} : wish_);
  }

  Result<policy::Wish> wish_for(std::string_view path, Kind kind) const {
    const auto route = find_route(routes_, path);
    if (!route) {
      return Error{Errc::kInvalidArgument,
                   "the connection has no path named \"" + log::printable(path) + '"'};
    }
    return policy::Wish{kind, static_cast<std::uint8_t>(*route)};
  }

  void ask_policy() {
    if (session_.ending()) return;
    timer_.arm(reactor_.now() + kAskInterval);
    const auto choice = policy_(info_());
    auto wish = choice ? wish_for(*choice, Kind::kPolicy) : policy::Wish{Kind::kStay};
    if (!wish) {
      if (!std::exchange(warned_, true)) log::warning("path policy: {}", wish.error().message);
      wish = policy::Wish{Kind::kStay};
    }
    if (std::exchange(wish_, *wish) != *wish) apply();
  }

  Reactor& reactor_;
  core::Session& session_;
  const std::vector<Route>& routes_;
  std::function<ConnectionInfo()> info_;
  PathPolicy policy_;
  policy::Wish wish_;  // The application's.
  std::optional<std::size_t> overruled_;
  bool warned_ = false;
  Timer timer_;
};

}  // namespace dts::runtime
