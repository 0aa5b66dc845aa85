// A channel to another host: one dts connection.
#pragma once

#include <deque>
#include <memory>
#include <unordered_map>

#include "dts/event.h"
#include "frontends/libfabric/channels/channel.h"

namespace dts::runtime {
class WorkerImpl;
}

namespace dts::libfabric {

// Each frame is one small message, which dts copies as it is posted.
class DtsChannel final : public Channel {
 public:
  using Table = std::unordered_map<ConnectionId, DtsChannel*>;

  // It is in `table` while it lives.
  DtsChannel(runtime::WorkerImpl& worker, ConnectionId id, Table& table, Handler& handler);
  ~DtsChannel() override { table_.erase(id_); }

  bool send(ByteView header, ByteView payload, bool corked) override;
  bool is_one_sided() const override { return true; }
  void read(Buffer into, const RemoteSlice& from, std::function<void(bool)> done) override;
  void close() override;
  void abort() override;

  void on_event(const Event& event);

 private:
  // One operation. Only the last part of a long read has `done`.
  struct Read {
    Operation operation;
    std::function<void(bool)> done;
  };

  bool post(const Operation& operation, bool corked = false);
  void post_receive();
  void post_waiting();
  void finish_read(bool is_whole);

  runtime::WorkerImpl& worker_;
  const ConnectionId id_;
  Table& table_;
  Handler& handler_;
  std::unique_ptr<std::byte[]> frame_;  // Frames that arrive behind it wait in the connection.
  std::deque<Read> reads_;
  std::size_t reads_posted_ = 0;
  bool read_has_failed_ = false;
  bool owes_close_ = false;
};

}  // namespace dts::libfabric
