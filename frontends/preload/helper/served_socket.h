// What the connecting and the accepting side both do with a socket that the helper serves.
#pragma once

#include <optional>

#include "frontends/preload/helper/caller.h"
#include "frontends/preload/helper/local_pair.h"
#include "frontends/preload/helper/relay.h"
#include "frontends/preload/helper/services.h"

namespace dts::preload {

// Takes one socket from its replacement to the end of its relay, and keeps its row in the table.
class ServedSocket final : private SocketTable::User {
 public:
  // `task` is the owner's.
  ServedSocket(Services& services, StreamId id, Task& task)
      : services_(services), id_(id), task_(task) {}
  ~ServedSocket();

  // Makes a local pair, and replies to the caller with the program's end. That is connected at once
  // if `original` is. False, with no reply, if there can be no pair.
  bool replace(Caller& caller, Side side, const Fd& original, const Address& local,
               const stats::Socket& shown);
  bool is_connected() const { return static_cast<bool>(helper_end_); }
  bool is_closed() const { return row_ != nullptr && row_->is_closed; }
  // Ends the connect of the program's local socket, with success or with `error`.
  bool complete();
  void refuse(int error);
  // Call it once the pair is connected, and the shim has committed.
  void start_relay(Fd network);

  Relay* relay() { return relay_ ? &*relay_ : nullptr; }
  Delivery delivery() const;
  // Updates the row. `reason` applies until the stream has moved to dts.
  void show(std::string_view reason);

 private:
  bool awaits_close() const override { return !relay_ || relay_->awaits_close(); }
  void on_program_closed() override;

  Services& services_;
  const StreamId id_;
  Task& task_;
  std::optional<LocalPair> pair_;
  Fd helper_end_;
  SocketTable::Row* row_ = nullptr;
  std::optional<Relay> relay_;
};

inline constexpr std::string_view kNoLocalPair = "the helper could not make a local socket";

}  // namespace dts::preload
