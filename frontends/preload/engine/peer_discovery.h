// Finds out, over UDP, whether the other end of a TCP connection has the shim.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/fd.h"
#include "base/reactor.h"
#include "frontends/preload/engine/offer.h"
#include "frontends/preload/engine_api.h"

namespace dts::preload {

// Runs one search for each upgrade. The connecting end binds the UDP port that has the number of
// its TCP port, and waits. The accepting end sends an offer to that port a few times, and waits for
// the claim to arrive over dts.
//
// The engine owns it, and only the shim's I/O thread calls it.
class PeerDiscovery {
 public:
  // The search for that upgrade ends when either callback returns.
  struct Callbacks {
    std::function<void(UpgradeId, const Address& listener, std::vector<std::byte> claim)> on_offer;
    std::function<void(UpgradeId, const char* reason)> on_failed;
  };

  // `dial_max` is the time that the peer needs to connect. An offer stays valid for at least that
  // long after it was last sent.
  PeerDiscovery(Reactor& reactor, const runtime::Key& key, Duration dial_max, Callbacks callbacks);
  ~PeerDiscovery();

  void await_offer(UpgradeId upgrade, const Tuple& tuple);
  void offer(UpgradeId upgrade, const Tuple& tuple, std::uint16_t listener_port);
  // Verifies a claim and ends its search. Returns the upgrade whose offer it answers, or 0.
  UpgradeId take_claim(ByteView claim);
  void cancel(UpgradeId upgrade);

 private:
  struct Search;
  struct Port;

  Search& begin(UpgradeId upgrade, const Tuple& tuple);
  void step(Search& search);
  void send_offer(const Search& search) const;
  void bind_port(Search& search);
  void read_offers(const std::string& name);

  Reactor& reactor_;
  runtime::Key key_;
  Duration dial_max_;
  Callbacks callbacks_;
  std::map<UpgradeId, std::unique_ptr<Search>> searches_;
  std::map<Offer::Nonce, UpgradeId> offered_;
  // By local address. Several TCP connections can have the same local address and port.
  std::map<std::string, std::unique_ptr<Port>> ports_;
  // By host: how many searches in a row have had no answer.
  std::map<std::string, unsigned> unanswered_;
};

}  // namespace dts::preload
