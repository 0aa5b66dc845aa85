#include "tools/cli/doctor/path_tester.h"

#include <algorithm>

#include "base/units.h"

namespace dts::doctor {
namespace {

using namespace std::chrono_literals;
using Outcome = Attempt::Outcome;

constexpr Duration kTick = 10ms;
// A busy host must not look like a path that loses packets.
constexpr Duration kDetectFloor = 1s;
// `dts serve` drops a client that has started no load after 30 s.
constexpr Duration kTimeoutMax = 10s;
constexpr int kRoundTrips = 5;
constexpr std::size_t kSmallBytes = 8;
constexpr std::size_t kLargeBytes = std::size_t{128} << 10;  // More than any interface's MTU.
// No region has the number 0, so the peer receives the whole write, discards it and answers
// kRevoked.
constexpr RemoteSlice kNowhere{.size = kLargeBytes, .rights = Rights::kWrite};

bool may_yet_connect(const PathInfo& path) {
  return path.state == PathState::kDown &&
         (path.problem.code == Errc::kUnreachable || path.problem.code == Errc::kTimedOut);
}

}  // namespace

PathTester::PathTester(Worker worker, Duration timeout)
    : payload_(kLargeBytes), worker_(std::move(worker)), timeout_(timeout) {}

template <typename Done>
bool PathTester::await(Done done) {
  const TimePoint deadline = Clock::now() + timeout_;
  for (Duration wait{}; !closed_ && Clock::now() < deadline; wait = kTick) {
    for (const Event& event : worker_.poll(wait)) {
      closed_ |= event.kind == Event::Kind::kClosed;
      if (event.kind == Event::Kind::kDone && event.status == Errc::kRevoked) answered_ = event.id;
    }
    info_ = worker_.info(id_).value();
    if (done()) return true;
  }
  return false;
}

Result<PathTester> PathTester::connect(Config config, std::span<const Address> peer) {
  config.require.reset();  // The other paths are worth trying even when that one fails.
  config.drills = Permission::kDeny;
  config.detect_floor = std::max(config.detect_floor, kDetectFloor);
  const auto context = Context::create(config);
  if (!context) return context.error();
  auto worker = Worker::create(*context);
  if (!worker) return worker.error();
  const auto id = worker->connect(peer);
  if (!id) return id.error();

  PathTester tester(std::move(*worker), std::min(config.connect_timeout, kTimeoutMax));
  tester.id_ = *id;
  // The library ends this loop at connect_timeout, with a better error than a timeout here would
  // give.
  while (!tester.await([&] { return !tester.info_.path.empty(); })) {
    if (tester.closed_) return tester.info_.error;
  }
  tester.await([&] { return std::ranges::none_of(tester.info_.paths, may_yet_connect); });
  return tester;
}

std::optional<Duration> PathTester::time_write(std::size_t path, std::size_t bytes) {
  const auto is = [&](PathState state) { return info_.paths[path].state == state; };
  if (closed_ || !worker_.pin(id_, info_.paths[path].name)) return std::nullopt;
  const bool settled = await([&] {
    return is(PathState::kDown) ||
           (is(PathState::kActive) && info_.state == ConnectionState::kRunning &&
            answered_ == posted_);
  });
  if (!settled || !is(PathState::kActive)) return std::nullopt;

  const std::uint64_t switches = info_.switch_count;
  const auto stayed = [&] { return is(PathState::kActive) && info_.switch_count == switches; };
  const TimePoint began = Clock::now();
  const auto taken =
      worker_.post(id_, Operation::write({payload_.data(), bytes}, kNowhere).with_id(posted_ + 1));
  if (!taken || *taken == 0) return std::nullopt;
  ++posted_;
  if (!await([&] { return answered_ == posted_ || !stayed(); }) || !stayed()) return std::nullopt;
  return Clock::now() - began;
}

Attempt PathTester::attempt(std::size_t path) {
  Attempt result{.outcome = Outcome::kWorks, .round_trip = kForever};
  for (int i = 0; i <= kRoundTrips; ++i) {
    const auto took = time_write(path, i < kRoundTrips ? kSmallBytes : kLargeBytes);
    if (took) {
      result.round_trip = std::min(result.round_trip, *took);
      continue;
    }
    if (closed_) {
      const bool clean = info_.error.code == Errc::kOk;
      return {Outcome::kCutShort,
              clean ? Error{Errc::kClosed, "the peer closed the connection"} : info_.error};
    }
    // A switch starts with a full-size probe, so failing to switch to the path also means that
    // large packets are lost.
    const PathInfo& now = info_.paths[path];
    return {Outcome::kLosesLarge,
            now.state == PathState::kDown
                ? now.problem
                : Error{Errc::kTimedOut,
                        "no answer came over it, in at most " + config::format_duration(timeout_)}};
  }
  return result;
}

std::vector<Attempt> PathTester::run() {
  const std::vector<PathInfo> paths = info_.paths;
  std::vector<Attempt> attempts;
  for (std::size_t path = 0; path < paths.size(); ++path) {
    const bool down = paths[path].state == PathState::kDown;
    const Error obstacle = down ? paths[path].problem : Error{Errc::kRefused, "it is drained"};
    attempts.push_back(down || paths[path].is_drained ? Attempt{Outcome::kDown, obstacle}
                                                      : attempt(path));
    attempts.back().details = paths[path].details;
  }
  if (!closed_ && answered_ == posted_ && worker_.post(id_, Operation::close())) {
    await([&] { return closed_; });
  }
  return attempts;
}

}  // namespace dts::doctor
