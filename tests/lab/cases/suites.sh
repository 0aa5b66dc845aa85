# shellcheck shell=bash
# shellcheck disable=SC2016  # Single-quoted text is for jq, or for a shell that runs it later.
# The GoogleTest programs that need a device.

test_roce_conformance() { gtest tests/conformance/roce_test; }
test_iwarp_conformance() { renew_iwarp && gtest tests/conformance/iwarp_test --gtest_filter='-*ipv6'; }
slow_iwarp_conformance_over_ipv6() {
  renew_iwarp && gtest tests/conformance/iwarp_test --gtest_filter='*ipv6'
}
test_roce_transport_between_guests() {
  on_b eval 'bazel-bin/tests/lab/verbs_faults/roce_link_test &>"$TMPDIR/server.log" & peer=$!'
  gtest tests/lab/verbs_faults/roce_link_test
  on_b eval 'wait "$peer"'
}
test_roce_transport_faults() { gtest tests/lab/verbs_faults/roce_faults_test; }
test_drivers() { gtest tests/lab/verbs_faults/drivers_test; }
test_roce_buffers() { gtest tests/lab/verbs_faults/roce_buffers_test; }
slow_roce_transport_faults_with_no_srq() {
  DTS_VERBS_HIDE_SRQ=1 gtest tests/lab/verbs_faults/roce_faults_test
}
slow_roce_conformance_with_no_srq() {
  LD_PRELOAD=$PWD/bazel-bin/tests/lab/verbs_faults/libverbs_faults_preload.so DTS_VERBS_HIDE_SRQ=1 \
    gtest tests/conformance/roce_test --gtest_filter='-*ipv6'
}
operations_over() { DTS_TEST_PATH=$1 gtest tests/host/operations_test; }
test_operations_over_roce() { operations_over "transport: roce, interface: eth0"; }
slow_operations_over_ud() { operations_over "transport: datagram, carrier: ud, interface: eth0"; }
slow_operations_encrypted_over_ud() { DTS_TEST_KEY_FILE=tests/host/test.key slow_operations_over_ud; }
slow_operations_over_iwarp() {
  renew_iwarp && operations_over "transport: iwarp, interface: eth1"
}
engine_over() { DTS_TEST_PATH=$1 gtest tests/host/engine_test --gtest_filter="$2"; }
test_timeouts_over_roce() { engine_over "transport: roce, interface: eth0" 'Timeouts.*'; }
slow_engine_over_roce() {
  engine_over "transport: roce, interface: eth0" '-Timeouts.*:*ThroughCuts'
}
slow_timeouts_over_iwarp() {
  renew_iwarp && engine_over "transport: iwarp, interface: eth1" 'Timeouts.*'
}
test_each_set_up_call_fails() { gtest tests/lab/set_up_faults_test; }
hung_device_under() { DTS_TEST_PATH=$1 gtest tests/lab/hung_device_test "${@:2}"; }
test_hung_device_under_roce() {
  add_second_roce
  hung_device_under "transport: roce, interface: eth0" --gtest_filter='-*Iwarp*'
}
slow_hung_device_under_iwarp() {
  renew_iwarp
  hung_device_under "transport: iwarp, interface: eth1" --gtest_filter='*Iwarp*:*NoControlVerb*'
  gtest tests/lab/verbs_faults/iwarp_faults_test
}
# A datagram path gives no device a region.
slow_hung_device_under_ud() {
  hung_device_under "transport: datagram, carrier: ud, interface: eth0" \
    --gtest_filter='-*Pinned*:*Iwarp*'
}
test_lifetimes_on_roce() { gtest tests/lab/lifetime_test; }
# In four parts, each well within gtest's time limit.
allocations_over() {
  local part
  for part in '*.'{ASetUp,TheFirstUse}'*/'{once,lasting}; do
    DTS_TEST_PATH=$1 gtest tests/lab/allocation_test --gtest_filter="$part"
  done
}
slow_each_allocation_fails_on_roce() { allocations_over "transport: roce, interface: eth0"; }
slow_each_allocation_fails_on_ud() {
  allocations_over "transport: datagram, carrier: ud, interface: eth0"
}
slow_each_allocation_fails_on_iwarp() {
  renew_iwarp && allocations_over "transport: iwarp, interface: eth1"
}
