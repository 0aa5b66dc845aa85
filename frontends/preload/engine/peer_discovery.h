// Finds out, over UDP, whether the other end of a TCP connection has the shim.
//
// The connecting end binds the UDP port that has its TCP port's number. The accepting end sends an
// offer there, a few times.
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

class PeerDiscovery {
 public:
  // Each ends the search for that deal.
  struct Callbacks {
    std::function<void(UpgradeId, const Address& listener, std::vector<std::byte> claim)> on_offer;
    std::function<void(UpgradeId, const char* reason)> on_failed;
  };

  // An offer stands for at least `dial_max` after it was last sent.
  PeerDiscovery(Reactor& reactor, const runtime::Key& key, Duration dial_max, Callbacks callbacks);
  ~PeerDiscovery();

  void await_offer(UpgradeId upgrade, const Tuple& tuple);
  void offer(UpgradeId upgrade, const Tuple& tuple, std::uint16_t listener_port);
  // The deal whose offer this answers, or 0.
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
  std::map<std::string, std::unique_ptr<Port>> ports_;  // By address. Connections can share one.
  std::map<std::string, unsigned> unanswered_;          // In a row, by host.
};

}  // namespace dts::preload
