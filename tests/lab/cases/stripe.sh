# shellcheck shell=bash
# shellcheck disable=SC2016,SC2154  # Single-quoted text is for jq, or for a shell that runs it later.
# Striping over two RoCE devices, and over RoCE with another transport.

# stripes_over PATH...: exactly these, each with a fair share.
stripes_over() {
  "$dts" stat --json | jq -e --arg paths "$*" \
    '[.connections[0].paths[] | select(.striping and .share_percent >= 5).name] | join(" ") == $paths' >/dev/null
}
stripes_over_none() { "$dts" stat --json | jq -e 'all(.connections[0].paths[]; .striping | not)' >/dev/null; }

# striped_load 'PATH...' BENCH_OPTION...
striped_load() {
  on_b start_server
  start_load "$PEER2:7471" --verify --size 1MiB --depth 2 "${@:2}"
  wait_for 90 stripes_over "$1"
}

test_stripe_loses_each_roce_link_and_gets_both_back() {
  on_both add_second_roce
  on_both use_stripe "detect_floor: 100ms" "hold_down: 200ms" "hold_down_max: 200ms"
  striped_load "fast fast2" --op write
  (($(rdma_counter rxe1 sent_pkts) > 100))
  on_both blackhole eth1
  wait_for 60 stripes_over_none
  load_advances 4
  on_both blackhole eth0
  wait_for 60 load_is_on spare
  load_advances 4
  on_both heal eth0
  on_both heal eth1
  wait_for 120 stripes_over fast fast2
  finish '.direct_bytes > 0'
}

# active_path_dies OPERATION
active_path_dies() {
  on_both add_second_roce
  on_both use_stripe "detect_floor: 100ms"
  striped_load "fast fast2" --op "$1"
  on_both blackhole eth0
  wait_for 60 load_is_on fast2
  load_advances 8
  finish '.switches[0].to == "fast2"'
}
slow_stripe_of_reads_loses_its_active_path() { active_path_dies read; }
slow_stripe_of_messages_loses_its_active_path() { active_path_dies send; }

slow_stripe_with_no_config_uses_every_roce_device() {
  on_both add_second_roce
  on_both write_config "detect_floor: 100ms" "first_path_wait: 10s" "connect_timeout: 30s"
  striped_load "roce roce2" --op write
  (($(rdma_counter rxe0 sent_pkts) > 100 && $(rdma_counter rxe1 sent_pkts) > 100))
  on_both blackhole eth0
  load_advances 8
  finish true
}

slow_stripe_mixes_roce_with_iwarp_and_tcp() {
  on_both renew_iwarp
  on_both write_config "paths:" "- {name: fast, transport: roce, interface: eth0}" \
    "- {name: soft, transport: iwarp, interface: eth1}" "- {name: spare, transport: tcp, interface: eth2}" \
    "stripe: [fast, soft, spare]" "detect_floor: 100ms" "first_path_wait: 10s" "connect_timeout: 30s"
  striped_load "fast soft spare" --op write
  on_both blackhole eth1
  wait_for 60 stripes_over fast spare
  finish true
}

slow_stripe_gives_a_released_peer_one_path() {
  on_both add_second_roce
  on_both write_config "detect_floor: 100ms" "first_path_wait: 10s" "connect_timeout: 30s"
  release_is server
  on_b start_server
  start_load "$PEER2:7471" --verify --size 1MiB --depth 2 --op write
  one_end_is_the_release
  load_advances 8
  stripes_over_none
  finish '.direct_bytes > 0'
}
