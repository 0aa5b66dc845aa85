// Two workers on a RoCE path with a TCP standby, used through the public interface.
#pragma once

#include <unistd.h>

#include <future>
#include <vector>

#include "dts/admin/control/client.h"
#include "dts/worker.h"
#include "tools/bench/counts/load.h"

namespace dts::bench {

class DtsLoad final : public Load {
 public:
  explicit DtsLoad(Permission drills) : initiator_(drills, near), target_(drills, far) {
    const Address at = target_.worker.listen(Address::parse("127.0.0.1:0").value())->address;
    initiator_.worker.connect(at).value();
    idle_until([&] { return initiator_.is_protected() && target_.is_protected(); });
  }

  void prepare(Verb verb, std::size_t batch) override {
    operations_.clear();
    receives_.clear();
    for (std::size_t offset = 0; offset < batch * kOperationBytes; offset += kOperationBytes) {
      const Buffer local = initiator_.region.buffer(offset, kOperationBytes);
      const RemoteSlice remote = target_.region.share().cut(offset, kOperationBytes);
      operations_.push_back(verb == Verb::kWrite  ? Operation::write(local, remote)
                            : verb == Verb::kRead ? Operation::read(local, remote)
                                                  : Operation::send(local));
      if (verb != Verb::kSend) continue;
      receives_.push_back(Operation::receive(target_.region.buffer(offset, kOperationBytes)));
    }
  }

  // Like the bare loop, it polls the target of a write or a read only if that needs the target.
  void round() override {
    if (!receives_.empty()) target_.post(receives_);
    initiator_.post(operations_);
    if (target_.pending != 0) target_.poll();
    initiator_.poll();
    for (int polls = 0; initiator_.pending + target_.pending != 0; ++polls) {
      require(polls < kPollsMax, "the load is stuck");
      target_.poll();
      initiator_.poll();
    }
  }

  // Injects a fault through the control socket, and then ends the drill.
  void drill() {
    auto drilled = std::async(std::launch::async, [] {
      auto tool = control::Client::open(getpid(), std::chrono::hours(1)).value();
      const control::DrillTarget target = tool.list()->connections.at(0).subject;
      tool.enlist("counts", {&target, 1}).value();
      tool.inject("fast", {.kind = transport::Fault::Kind::kDelay, .delay = kIdleStep}).value();
    });
    idle_until([&] { return drilled.wait_for(Duration()) == std::future_status::ready; });
    drilled.get();
    rest();
  }

  // Lets both ends finish their deferred work.
  void rest() {
    idle_until([steps = 0]() mutable { return ++steps > 20; });
    require(initiator_.is_protected() && target_.is_protected(), "a path has failed");
  }

 private:
  static constexpr int kPollsMax = 100'000;
  static constexpr Duration kIdleStep = std::chrono::microseconds(100);

  struct End {
    End(Permission drills, Bytes& bytes)
        : context(Context::create({.paths = {{.name = "fast", .transport = TransportKind::kRoce},
                                             {.name = "spare", .transport = TransportKind::kTcp}},
                                   .drills = drills})
                      .value()),
          region(context.register_region(bytes).value()),
          worker(Worker::create(context).value()) {}

    void post(std::span<const Operation> batch) {
      const auto taken = worker.post(connection, batch);
      require(taken && *taken == batch.size(), "a post was refused");
      pending = batch.size();
    }

    void poll() {
      for (const Event& event : worker.poll()) {
        require(event.status == Errc::kOk, "an operation failed");
        if (event.kind == Event::Kind::kDone || event.kind == Event::Kind::kMessage) [[likely]] {
          --pending;
        } else {
          require(event.kind == Event::Kind::kConnected, "the connection has changed");
          connection = event.connection;
        }
      }
    }

    bool is_protected() const {
      const auto info = worker.info(connection);
      return info && info->path == "fast" && info->is_protected;
    }

    Context context;
    Region region;
    Worker worker;
    ConnectionId connection{};
    std::size_t pending = 0;
  };

  template <typename Condition>
  void idle_until(Condition condition) {
    for (int polls = 0; !condition(); ++polls) {
      require(polls < kPollsMax, "the workers are stuck");
      usleep(100);  // Lets the background threads run.
      advance_clock(kIdleStep);
      target_.poll();
      initiator_.poll();
    }
  }

  End initiator_;
  End target_;
  std::vector<Operation> operations_;
  std::vector<Operation> receives_;
};

}  // namespace dts::bench
