// Turns an application's pin or policy into its session's wish.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/reactor.h"
#include "dts/connection_info.h"
#include "dts/core/session.h"
#include "dts/runtime/routes.h"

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

 private:
  using Kind = policy::Wish::Kind;
  static constexpr Duration kAskInterval = std::chrono::milliseconds(100);

  void set(PathPolicy policy, const policy::Wish& wish) {
    policy_ = std::move(policy);
    timer_.arm(policy_ ? reactor_.now() : kNever);
    session_.set_wish(wish_ = wish);
  }

  Result<policy::Wish> wish_for(std::string_view path, Kind kind) const {
    const auto route = std::ranges::find(routes_, path, &Route::name);
    if (route == routes_.end()) {
      return Error{Errc::kInvalidArgument,
                   "the connection has no path named \"" + log::printable(path) + '"'};
    }
    return policy::Wish{kind, static_cast<std::uint8_t>(route - routes_.begin())};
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
    if (*wish != wish_) session_.set_wish(wish_ = *wish);
  }

  Reactor& reactor_;
  core::Session& session_;
  const std::vector<Route>& routes_;
  std::function<ConnectionInfo()> info_;
  PathPolicy policy_;
  policy::Wish wish_;
  bool warned_ = false;
  Timer timer_;
};

}  // namespace dts::runtime
