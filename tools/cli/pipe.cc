#include <cstdlib>

#include "tools/cli/command.h"
#include "tools/cli/load/arena.h"
#include "tools/cli/load/outbox.h"
#include "tools/cli/process.h"
#include "tools/cli/stream_thread.h"

namespace dts::cli {
namespace {

constexpr std::size_t kSlots = 8;  // Each way.
constexpr std::size_t kSlotBytes = std::size_t{256} << 10;
constexpr std::uint64_t kControlId = UINT64_MAX;
constexpr Duration kSleepMax = std::chrono::hours(1);

// A message's first byte. Each end sends its data and then kEnd. It answers the peer's kEnd with
// kWritten once all before it is written out, which is more than a close can promise.
constexpr std::byte kData{'D'};
constexpr std::byte kEnd{'E'};
constexpr std::byte kWritten{'W'};

// Copies standard input to one connection, and that connection to standard output. The main thread
// owns it and polls its worker; two StreamThreads do the blocking reads and writes.
class Pipe {
 public:
  explicit Pipe(const Context& context)
      : arena_(load::Arena::create(context, 2 * kSlots * kSlotBytes).value()),
        worker_(Worker::create(context).value()) {}

  void connect(std::span<const Address> addresses) {
    connection_ = worker_.connect(addresses).value();
  }

  void listen(const Address& address) {
    const ListenerInfo listener = worker_.listen(address).value();
    listener_ = listener.id;
    print_diagnostic("listening on " + listener.address.to_string());
  }

  Result<> run() {
    // After a lost connection, what did arrive is still written out.
    while (!closed_ || (writes_pending_ != 0 && !gave_up_)) {
      for (const Event& event : worker_.poll(kSleepMax)) on_event(event);
      for (const StreamThread::Done& done : input_.take()) on_read(done);
      for (const StreamThread::Done& done : output_.take()) on_written(done);
      if (connection_ && !closed_ && !gave_up_) outbox_.post(worker_, *connection_);
    }
    if (complete() && !gave_up_) return {};
    return error_.value_or(
        Error{Errc::kClosed, "the peer closed before both directions had ended"});
  }

 private:
  bool complete() const { return wrote_all_ && peer_wrote_all_; }

  // Slots below kSlots carry standard input, and the others standard output.
  ByteSpan bytes_of_slot(std::size_t slot) const {
    return arena_.bytes(slot * kSlotBytes, kSlotBytes);
  }
  void read_into(std::size_t slot) { input_.give(slot, bytes_of_slot(slot).subspan(1)); }
  void receive_into(std::size_t slot) {
    outbox_.receives.push_back(
        Operation::receive(arena_.buffer(slot * kSlotBytes, kSlotBytes)).with_id(slot));
  }

  void on_event(const Event& event) {
    if (event.kind == Event::Kind::kConnected) return on_connected(event.connection);
    if (event.connection != connection_) return;
    if (event.kind == Event::Kind::kClosed) {
      closed_ = true;
      if (event.status != Errc::kOk && !error_) error_ = worker_.info(*connection_).value().error;
    } else if (event.kind == Event::Kind::kDone) {
      if (event.status == Errc::kOk && event.id != kControlId) read_into(event.id);
    } else if (event.kind == Event::Kind::kMessage && event.status == Errc::kOk) {
      on_message(event.id, bytes_of_slot(event.id).first(event.size));
    } else if (event.kind == Event::Kind::kNotice || event.status == Errc::kTooSmall) {
      on_protocol_error();
    }
  }

  void on_connected(ConnectionId id) {
    if (connection_.value_or(id) != id) return worker_.abort(id);
    connection_ = id;
    if (listener_) worker_.stop_listening(*listener_);
    for (std::size_t slot = 0; slot < kSlots; ++slot) {
      read_into(slot);
      receive_into(kSlots + slot);
    }
  }

  void on_message(std::size_t slot, ByteSpan bytes) {
    const bool is_data = bytes.size() > 1 && bytes[0] == kData;
    const bool is_end = bytes.size() == 1 && bytes[0] == kEnd;
    if ((is_data || is_end) && !peer_ended_) {
      peer_ended_ = is_end;
      ++writes_pending_;
      output_.give(slot, bytes.subspan(1));
    } else if (bytes.size() == 1 && bytes[0] == kWritten && input_ended_ && !peer_wrote_all_) {
      peer_wrote_all_ = true;
      receive_into(slot);
      close_if_complete();
    } else {
      on_protocol_error();
    }
  }

  void on_read(const StreamThread::Done& done) {
    if (!done.size) return give_up(done.size.error());
    input_ended_ = *done.size == 0;
    bytes_of_slot(done.slot)[0] = input_ended_ ? kEnd : kData;
    outbox_.operations.push_back(
        Operation::send(arena_.buffer(done.slot * kSlotBytes, 1 + *done.size)).with_id(done.slot));
  }

  void on_written(const StreamThread::Done& done) {
    --writes_pending_;
    if (!done.size) return give_up(done.size.error());
    receive_into(done.slot);
    if (*done.size != 0) return;
    wrote_all_ = true;
    outbox_.operations.push_back(Operation::send(ConstBuffer(&kWritten, 1)).with_id(kControlId));
    close_if_complete();
  }

  void close_if_complete() {
    if (complete()) outbox_.operations.push_back(Operation::close().with_id(kControlId));
  }

  void on_protocol_error() { give_up({Errc::kProtocol, "the peer is not `dts pipe`"}); }

  void give_up(const Error& why) {
    if (!error_) error_ = why;
    gave_up_ = true;
    if (!closed_) worker_.abort(*connection_);
  }

  load::Arena arena_;
  Worker worker_;
  load::Outbox outbox_;
  std::optional<std::uint64_t> listener_;
  std::optional<ConnectionId> connection_;
  std::size_t writes_pending_ = 0;
  std::optional<Error> error_;

  // The two directions end independently, so no one state covers these.
  bool input_ended_ = false;
  bool peer_wrote_all_ = false;
  bool peer_ended_ = false;
  bool wrote_all_ = false;
  bool gave_up_ = false;
  bool closed_ = false;

  StreamThread input_{StreamThread::read_input, [this] { worker_.wake(); }};
  StreamThread output_{StreamThread::write_output, [this] { worker_.wake(); }};
};

int run(const Arguments& arguments) {
  const bool listens = arguments.has("listen");
  if (listens == arguments.has("ADDR")) throw UsageError("give either ADDR or --listen ADDR");
  const std::vector<Address> addresses =
      listens ? std::vector{arguments.address("listen")} : arguments.addresses("ADDR");
  Pipe pipe(arguments.context());
  listens ? pipe.listen(addresses.front()) : pipe.connect(addresses);
  if (const Result<> result = pipe.run(); !result) {
    print_diagnostic("dts pipe: " + result.error().message);
    // A stream's thread may be blocked for good, so it cannot be joined.
    std::_Exit(kExitFailure);
  }
  return 0;
}

}  // namespace

Command pipe_command() {
  return {
      .name = "pipe",
      .synopsis = "ADDR | --listen ADDR",
      .summary = "Copy standard input to the peer's standard output, both ways",
      .details =
          "Runs until both inputs have ended. Exits 0 only if everything arrived and was written\n"
          "out. An end with nothing to send needs </dev/null.",
      .operands = {"ADDR"},
      .flags = {{"listen", "ADDR", "wait for one peer, at HOST:PORT or :PORT"}},
      .examples = {"dts pipe --listen :7471 </dev/null >copy.tar",
                   "tar -c data | dts pipe 192.0.2.1:7471"},
      .run = run,
  };
}

}  // namespace dts::cli
