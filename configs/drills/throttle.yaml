# The path is throttled to a very low rate, too slow for the load, yet a small probe still gets
# through, so dts might fail back too early. congestion.yaml has a milder `rate`.
name: throttle
description: The fast path slows to a trickle. Traffic moves, and returns only once it is fast again.

load: {op: write, size: 16KiB, depth: 16}

steps:
  - wait: 1s  # dts learns the path's usual delay and throughput.
  - inject: {fault: throttle, path: fast, rate: 8KiB/s, for: 5s}  # Longer than the hold-down.
    expect: {path: spare, within: 300ms}
  - expect: {path: fast, within: 30s}

abort_if: {stall_over: 2s}
pass_if: {stall_max: 300ms, switches_max: 2}  # An early failback would make four switches.
