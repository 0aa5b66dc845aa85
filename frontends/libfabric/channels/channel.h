// Carries frames to one other endpoint, whole, once each and in order.
#pragma once

#include <functional>

#include "base/bytes.h"
#include "dts/error.h"
#include "dts/operation.h"

namespace dts::libfabric {

class Peer;

// Every call comes under the domain's lock. A channel calls its handler only while the domain makes
// progress, and never from inside one of the calls below.
class Channel {
 public:
  class Handler {
   public:
    virtual void on_frame(Channel& channel, ByteView frame) = 0;
    virtual void on_writable(Channel& channel) = 0;
    // The last call, which must destroy the channel. The code is kOk after a clean close.
    virtual void on_closed(Channel& channel, const Error& why) = 0;

   protected:
    ~Handler() = default;
  };

  virtual ~Channel() = default;

  // Copies the two parts as one frame. After false, on_writable() or on_closed() follows. A frame
  // that is `corked` may wait to leave with the next one.
  [[nodiscard]] virtual bool send(ByteView header, ByteView payload, bool corked) = 0;
  // Whether read() works.
  virtual bool is_one_sided() const { return false; }
  // `done` comes before on_closed().
  virtual void read(Buffer /*into*/, const RemoteSlice& /*from*/,
                    std::function<void(bool is_whole)> /*done*/) {}
  // Ends it once the other end has every frame.
  virtual void close() = 0;
  virtual void abort() = 0;

  Peer* peer = nullptr;  // For the handler.
};

}  // namespace dts::libfabric
