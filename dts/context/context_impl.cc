#include "dts/context/context_impl.h"

#include <algorithm>

#include "base/out_of_memory.h"
#include "dts/config/paths.h"
#include "dts/config/stripe.h"
#include "transports/datagram/datagram.h"
#include "transports/tcp/tcp.h"
#include "transports/verbs/iwarp.h"
#include "transports/verbs/ud/ud.h"

namespace dts::runtime {

Error inherited_error() {
  return error_with_fallback(
      Errc::kUnsupported,
      "this handle was inherited through fork() and belongs to the parent; a child needs a "
      "context, and an engine or worker, of its own",
      "after fork()");
}

transport::PathSpec spec_of(const PathConfig& path) {
  return {path.interface, path.address,   path.traffic_class,
          path.mtu,       path.gid_index, path.carrier == Carrier::kUd};
}

ContextImpl::ContextImpl(const Config& settings, std::unique_ptr<KeyRing> key_ring)
    : config(settings),
      paths(config::effective_paths(settings)),
      further_roce_paths(config::further_roce_paths(settings)),
      found_standby(config::found_standby(settings)),
      keys(std::move(key_ring)) {
  const auto uses = [&](TransportKind kind) {
    return std::ranges::count(paths, kind, &PathConfig::transport) != 0;
  };
  transports[TransportKind::kTcp] = transport::make_tcp_transport();
  if (uses(TransportKind::kRoce) || uses(TransportKind::kIwarp)) {
    transport::VerbsTransports verbs = transport::make_verbs_transports();
    if (uses(TransportKind::kRoce)) transports[TransportKind::kRoce] = std::move(verbs.roce);
    if (uses(TransportKind::kIwarp)) transports[TransportKind::kIwarp] = std::move(verbs.iwarp);
  }
  if (uses(TransportKind::kDatagram)) {
    transports[TransportKind::kDatagram] =
        transport::make_datagram_transport(transport::make_ud_provider());
  }
}

}  // namespace dts::runtime
