# shellcheck shell=bash
# shellcheck disable=SC2016  # Single-quoted text is for jq, or for a shell that runs it later.
# RDMA is out of reach or runs out, or the verbs stack misbehaves.

short_load() {
  start_load "$@" --op mixed --verify
  load_advances
}

test_memlock_too_small_for_any_session() {
  on_b start_server
  wrap_with prlimit --memlock=65536 setpriv --reuid=65534 --regid=65534 --clear-groups
  short_load "$PEER1:7471"
  finish '.path == "spare" and .switch_count == 0 and (.reason | test("RLIMIT_MEMLOCK.*65536"))'
}

test_memlock_runs_out_after_a_few_sessions() {
  on_b start_server
  wrap_with env DTS_LOG=info prlimit --memlock=458752 setpriv --reuid=65534 --regid=65534 --clear-groups
  short_load "$PEER1:7471" --connections 24 --size 1KiB --depth 2
  wait_for 30 grep -q "connected on spare" "$TMPDIR/load.log"
  wait_for 30 roce_packets_over $(($(roce_packets) + 500))
  finish '.switch_count == 0'
  grep "connected on fast" "$TMPDIR/load.log"
  grep "connected on spare.*RLIMIT_MEMLOCK" "$TMPDIR/load.log"
}

test_no_permission_for_the_device() {
  on_b start_server
  wrap_with unshare --mount sh -c 'install -m 600 /dev/null "$TMPDIR/locked" &&
    mount --bind "$TMPDIR/locked" /dev/infiniband/uverbs0 &&
    exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@"' sh
  short_load "$PEER1:7471"
  finish '.path == "spare" and (.reason | test("permission"; "i"))'
}

test_peer_in_a_namespace_with_no_gid() {
  ip netns add box
  ip link add outside type veth peer name inside netns box
  ip address add 10.9.9.1/24 dev outside
  ip link set outside up
  ip -n box address add 10.9.9.2/24 dev inside
  ip -n box link set inside up
  unset DTS_CONFIG
  start_server
  wrap_with ip netns exec box
  short_load 10.9.9.1:7471
  finish '.path == "tcp" and (.reason | test("GID.*namespace"))'
  stop_server
  ip netns del box
}

# Many queue pairs with full queues fail together, under the given faults of the verbs wrapper.
mass_failure() {
  wrap_with env "LD_PRELOAD=$PWD/bazel-bin/tests/lab/verbs_faults/libverbs_faults_preload.so" \
    "DTS_VERBS_REPORT=$TMPDIR/verbs" DTS_VERBS_REFUSE_RESIZE=1 "$@"
  on_both use_config "detect_floor: 1s"
  on_b start_server
  start_load "$PEER1:7471" --verify --op mixed --connections 16 --depth 64 --size 4KiB
  load_advances 1000
  wait_for 30 roce_packets_over $(($(roce_packets) + 500))
}

have_moved() { (($(grep -c "switched from fast" "$TMPDIR/load.log" || true) >= $1)); }

# expect_moved SESSIONS
expect_moved() {
  wait_for 60 have_moved "$1"
  load_advances
  finish ".switch_count >= $1"
  grep -x "live 0" "$TMPDIR/verbs"
}

test_many_sessions_fail_together() {
  mass_failure
  on_both blackhole eth0
  expect_moved 16
}

test_flush_completions_are_withheld() {
  mass_failure DTS_VERBS_WITHHOLD_FLUSHES=1
  on_both blackhole eth0
  expect_moved 16
  grep "^withheld [1-9]" "$TMPDIR/verbs"
}

test_completion_queue_breaks() {
  mass_failure DTS_VERBS_BREAK_CQ_AFTER=2000
  expect_moved 1
  grep -x "broken_cqs 1" "$TMPDIR/verbs"
}
