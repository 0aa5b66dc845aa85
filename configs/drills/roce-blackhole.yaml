# The fault that hurts most: a path goes silent and nothing reports it, as when a switch loses a
# route. Plain RDMA hangs for seconds. Start here:
#
#   dts serve --listen :7471 --config dts.yaml                       # On one host.
#   dts drill roce-blackhole.yaml 192.0.2.1:7471 --config dts.yaml   # On another.
#
# The config needs `drills: allow`, and paths named `fast` and `spare`. With no config and no
# address, the drill is a trial over loopback. On a slow or busy host, add --time-scale 10.
name: roce-blackhole
description: The fast path goes silent. Traffic moves to the spare, loses nothing, and comes back.

# Sends, writes, reads and atomics, with every byte checked at both ends.
load: {op: mixed, verify: true}

steps:
  - wait: 1s  # Records a baseline for the report.
  - inject: {fault: blackhole, path: fast, for: 4s}
    expect: {path: spare, within: 100ms}
  # The path must first pass probes for the config's `hold_down`.
  - expect: {path: fast, within: 30s}
  - wait: 1s

abort_if: {stall_over: 2s}
pass_if: {stall_max: 150ms, switches_max: 2}  # One failover and one failback.
