// The worker's side of one connection, as the engine's queues use it.
#pragma once

#include <optional>

#include "frontends/blocking/transfer_call.h"

namespace dts::blocking {

// It outlives the worker's connection, so that later calls can be told how that ended.
// ConnectionCalls owns it, and it needs the engine's lock.
class Endpoint {
 public:
  Endpoint(runtime::WorkerImpl& worker, BufferReleases& releases, ConnectionId id)
      : worker_(worker), releases_(releases), id_(id) {}

  ConnectionId id() const { return id_; }
  runtime::WorkerImpl& worker() const { return worker_; }
  BufferReleases& releases() const { return releases_; }
  // Only until it has ended.
  core::Session& session() const { return worker_.find(id_)->session(); }

  Result<std::size_t> post(std::span<const Operation> operations) const {
    if (has_ended()) return ending();
    return worker_.post(id_, operations);
  }
  void abort() const { worker_.abort(id_); }

  // For kClosed.
  void end(Errc status) {
    if (!if_memory_allows([&] { last_info_ = worker_.info(id_).value(); })) last_info_.emplace();
    last_info_->state = ConnectionState::kClosed;
    if (last_info_->error.code != status) last_info_->error = make_error(status, to_string(status));
  }
  bool has_ended() const { return last_info_.has_value(); }
  // Whether it takes no operation but a receive.
  bool is_closing() const { return has_ended() || session().ending() || session().closing(); }
  Result<ConnectionInfo> info() const { return has_ended() ? *last_info_ : worker_.info(id_); }

  // Why the connection has ended, or is ending.
  Error ending() const {
    const Error& error = has_ended() ? last_info_->error : session().error();
    if (error.code != Errc::kOk) return copy_error(error);
    return make_error(Errc::kClosed, "the connection is closed");
  }

 private:
  runtime::WorkerImpl& worker_;
  BufferReleases& releases_;
  ConnectionId id_;
  std::optional<ConnectionInfo> last_info_;
};

}  // namespace dts::blocking
