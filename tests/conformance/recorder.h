// A LinkHandler and an AcceptHandler that record their calls, and fail the test when a link breaks
// a rule.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "transports/transport.h"

namespace dts::conformance {

using Bytes = std::vector<std::byte>;

// Bytes that differ from seed to seed and do not repeat.
Bytes pattern(std::size_t size, std::uint64_t seed);

struct Frame {
  Bytes header;
  Bytes payload;

  bool operator==(const Frame&) const = default;
};
using Frames = std::vector<Frame>;

void PrintTo(const Frame& frame, std::ostream* out);
Frame make_frame(std::size_t header_size, std::size_t payload_size, std::uint64_t seed);
Frames make_frames(std::size_t count, std::size_t payload_size);

class Recorder : public transport::LinkHandler {
 public:
  virtual ~Recorder() = default;

  void on_header(ByteView header, std::size_t payload_size) override;
  ByteSpan receive_buffer(std::size_t offset) override;
  void on_payload() override;
  void on_direct_done(std::size_t count) override;
  void on_probe_answered() override;
  void on_writable() override;
  void on_failed(const Error& error) override;
  void on_fenced() override;

  // The payload that is landing; empty between frames.
  ByteView unfinished() const { return current_ ? ByteView(current_->payload) : ByteView(); }

  // If not 0, payloads land in separate pieces of this size, each freed as early as link.h allows.
  std::size_t piece_bytes = 0;
  std::size_t discard_from = SIZE_MAX;  // Discarded bytes read as zeros.
  std::function<void()> after_frame;

  Frames frames;
  std::size_t direct_done = 0;
  std::size_t probes_answered = 0;
  std::size_t writables = 0;
  std::optional<Error> failure;
  bool fenced = false;

 protected:
  bool inside_link_call_ = false;
  bool fencing_ = false;

 private:
  void begin_call(const char* name);
  void finish_frame();

  std::optional<Frame> current_;
  std::size_t payload_size_ = 0;
  Bytes piece_;
  std::size_t piece_offset_ = 0;
};

// A link with its handler. Calls to the link go through it, so that it can tell when the link calls
// the handler from inside one.
class Endpoint : public Recorder {
 public:
  ~Endpoint() override { destroy(); }

  void adopt(std::unique_ptr<transport::Link> adopted);
  bool send(const Frame& frame);
  void flush();
  std::size_t put(const transport::Segment& local, transport::RemoteKey remote);
  std::size_t get(const transport::Segment& local, transport::RemoteKey remote);
  void probe();
  void fence(transport::Link::FenceWhen when = transport::Link::FenceWhen::kNow);
  void destroy();

  std::unique_ptr<transport::Link> link;
};

class RecordingAcceptHandler final : public transport::AcceptHandler {
 public:
  struct Arrival {
    std::string request;
    Address local;
    Address remote;
    std::unique_ptr<Endpoint> endpoint;
  };

  transport::ConnectReply on_request(ByteView request, const Address& from) override;
  void on_link(ByteView request, std::unique_ptr<transport::Link> link, const Address& local,
               const Address& remote) override;

  bool accepts = true;
  std::optional<std::string> answer;  // By default, the request backwards.
  std::function<void(std::unique_ptr<transport::Link>)> adopt;  // By default, an Endpoint does.

  std::vector<std::string> requests;
  Address last_from;
  std::vector<Arrival> arrivals;
};

// The outcome of one dial.
class RecordingDialler {
 public:
  transport::DialCallback callback();

  std::unique_ptr<transport::Dial> dial;  // Destroyed from inside the callback.
  bool done = false;
  Error error;
  std::string answer;
  Address local;
  Endpoint endpoint;
};

}  // namespace dts::conformance
