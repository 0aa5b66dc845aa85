// How links are made: a Transport for each context, and a TransportWorker for each worker.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/bytes.h"
#include "base/fd.h"
#include "base/interfaces.h"
#include "base/reactor.h"
#include "dts/address.h"
#include "dts/error.h"
#include "transports/link.h"
#include "transports/memory.h"

namespace dts::transport {

struct LinkSecrets;

// Before any frame, a dial sends a connect request and gets a reply. Each has 1 to this many bytes.
inline constexpr std::size_t kRequestBytesMax = 48;

// Which local port a path may use. Empty fields leave the choice to the transport.
struct PathSpec {
  std::string interface;
  Address address;
  // For RoCE. The dialling end's class serves both directions; an MTU is an upper bound.
  std::optional<std::uint8_t> traffic_class;
  std::uint16_t mtu = 0;
  std::optional<std::uint8_t> gid_index;
  bool over_ud = false;  // For a datagram link, instead of UDP.
  // For RoCE and iWARP: the most bytes that go inside a work request, if the device allows.
  std::uint16_t inline_limit = 92;
  Duration ack_timeout = std::chrono::milliseconds(500);  // For RoCE.

  bool operator==(const PathSpec&) const = default;
};

struct ConnectReply {
  bool accepted = false;
  std::vector<std::byte> bytes;
  // Only on TCP: no reply is sent yet, and AcceptHandler::on_forward() gets the socket.
  bool forward = false;
};

// Accepts or refuses connect requests. Calls come from the worker's poll. It must outlive its
// listeners, and must not destroy one inside these calls.
class AcceptHandler {
 public:
  // The request is untrusted. A transport sets nothing costly aside before it is accepted.
  virtual ConnectReply on_request(ByteView request, const Address& from) = 0;
  // An accepted dial has become a link; one that fails on the way is never reported.
  virtual void on_link(ByteView request, std::unique_ptr<Link> link, const Address& local,
                       const Address& remote) = 0;
  // For a reply with `forward`. Any worker can go on with the socket, in TcpWorker::answer().
  virtual void on_forward(ByteView /*request*/, Fd /*socket*/, const Address& /*remote*/) {}
  // A listener that holds a descriptor for each dial leaves new ones queued until this time.
  virtual TimePoint busy_until() const { return {}; }

 protected:
  ~AcceptHandler() = default;
};

// A listening port. The caller of listen() owns it, and uses it on the worker's thread. Destroying
// it stops the listening, and drops dials that have not become links.
class LinkListener {
 public:
  virtual ~LinkListener() = default;
  virtual Address address() const = 0;
  // False once it can accept no more, as when its device has gone.
  virtual bool alive() const { return true; }
};

struct DialResult {
  std::vector<std::byte> answer;
  std::unique_ptr<Link> link;  // Null if the peer's AcceptHandler refused.
  Address local;
};

// Called once, from the worker's poll; it may destroy the Dial. kRefused means that the host
// answered and nothing listens there.
using DialCallback = std::function<void(Result<DialResult>)>;

// An attempt to make a link. The caller of dial() owns it, and uses it on the worker's thread. It
// has no time limit of its own: the caller cancels it by destroying it.
class Dial {
 public:
  virtual ~Dial() = default;
  // For a dial that gets no reply: whether the peer's host has taken the request, and still
  // answers. After the first call the transport probes that host every second.
  virtual bool host_answers() { return false; }
};

// A transport's state for one worker, which owns it and is the only thread to call it. It outlives
// its listeners, dials and links, and no call waits for the network.
class TransportWorker {
 public:
  virtual ~TransportWorker() = default;

  // Port 0 picks a free one.
  virtual Result<std::unique_ptr<LinkListener>> listen(const PathSpec& spec, const Address& local,
                                                       AcceptHandler& accept_handler) = 0;
  // An empty `local` leaves the source address to the routing table.
  virtual Result<std::unique_ptr<Dial>> dial(const PathSpec& spec, const Address& local,
                                             const Address& remote, ByteView request,
                                             DialCallback callback) = 0;

  // Makes one of this worker's new links encrypt and authenticate all that it carries from here on,
  // and may replace it for that. Call it before set_handler(). Only TCP and datagrams can. If this
  // throws, `link` is as it was.
  virtual void encrypt(std::unique_ptr<Link>& /*link*/, const LinkSecrets& /*secrets*/) {
    std::abort();
  }

  // Serves the links that are `polled`, a bounded amount each time. Returns whether it found work.
  virtual bool poll() { return false; }
  // Makes the next work for poll() wake the reactor. Returns false if there is work already.
  virtual bool prepare_to_sleep() { return true; }
};

// A transport's state for a whole context, such as its devices and memory registrations. The
// context owns it, and it outlives its TransportWorkers. Any thread may call it.
class Transport {
 public:
  virtual ~Transport() = default;

  // The local addresses that the path can use, best first; never none. `near` is the local address
  // of the handshake. The error's code tells no device, no permission and no address apart.
  virtual Result<std::vector<InterfaceAddress>> locate(const PathSpec& spec,
                                                       const Address& near) = 0;
  virtual std::unique_ptr<TransportWorker> make_worker(Reactor& reactor) = 0;

  // Registers `memory` with every device in use, now and later. A device that refuses is logged,
  // and serves that memory by staging or frames. So does a slow one, until `keys_to_come` is 0.
  virtual void attach(Memory& /*memory*/) {}
  // Succeeds once no device can touch `memory`. After a failure it may be called again.
  virtual Result<> detach(Memory& /*memory*/) { return {}; }
  // The same, but it waits for a device no longer than a worker may stall, and keeps trying by
  // itself. It keeps a copy of `hold` until then. After an exception, call detach().
  virtual void detach_async(Memory& memory, const std::shared_ptr<void>& /*hold*/) {
    std::ignore = detach(memory);  // Only a transport with devices can fail or block.
  }
};

}  // namespace dts::transport
