# shellcheck shell=bash
# The libfabric provider over RoCE.
# shellcheck source=tools/lab/guest/load.sh
source tools/lab/guest/load.sh
# shellcheck source=tools/lab/guest/mpi.sh
source tools/lab/guest/mpi.sh

# Three rounds move over a megabyte each way.
job_advances_over_roce() {
  local packets
  wait_for 60 job_is_on fast
  packets=$(roce_packets)
  job_advances
  roce_packets_over $((packets + 200))
}

test_mpi_job_survives_a_blackhole_and_returns_to_roce() {
  on_both use_config "detect_floor: 100ms" "hold_down: 200ms"
  prepare_mpirun
  start_job "$dts" run --config "$DTS_CONFIG" --
  job_advances_over_roce
  on_both blackhole eth0
  job_advances
  job_is_on spare
  on_both heal eth0
  job_advances_over_roce
  finish_job
  sed -n 's/^finished; /NOTE /p' "$TMPDIR/load.log" | grep .
}

slow_libfabric_over_roce() {
  use_config "detect_floor: 5s" "require: roce"
  gtest tests/libfabric/provider_test --gtest_filter='*/dts:-*PushBack*:*Dies*'
}
