// The iWARP transport under faults. It runs in a lab guest, with both ends on siw0.
#include <gmock/gmock.h>

#include <cstdlib>

#include "tests/conformance/rig.h"
#include "tests/lab/verbs_faults/faults.h"
#include "transports/verbs/iwarp.h"

namespace dts::conformance {
namespace {

namespace faults = verbs_faults;

TEST(IwarpFaults, ADialToAPortThatIsStillClosingIsRefusedOffTheWorker) {
  const Address self = Address::parse_host(std::getenv("SELF1")).value();
  TransportHarness harness(transport::make_iwarp_transport(), {}, self);
  RecordingAcceptHandler accept_handler;
  auto listener = harness.transport_worker(End::kB).listen({}, self, accept_handler).value();
  const Address address = listener->address();
  faults::forbid_control_verbs(true);
  faults::hang_control_verb(1);
  listener.reset();
  run_until(harness, "the close", [] { return !faults::hung_verb().empty(); });
  EXPECT_EQ(faults::hung_verb(), "rdma_destroy_id");

  // The dial has a transport of its own, whose device is not known to be late.
  TransportHarness peer(transport::make_iwarp_transport(), {}, self);
  RecordingDialler dialler;
  dialler.dial = peer.transport_worker(End::kA)
                     .dial({}, self, address, bytes_of("?"), dialler.callback())
                     .value();
  run_until(peer, "the refusal", [&] {
    harness.poll(End::kB);
    return dialler.done;
  });
  EXPECT_EQ(dialler.endpoint.link, nullptr);
  EXPECT_THAT(faults::forbidden_verbs(), testing::IsEmpty());
  faults::forbid_control_verbs(false);
  faults::hang_control_verb(0);
}

}  // namespace
}  // namespace dts::conformance
