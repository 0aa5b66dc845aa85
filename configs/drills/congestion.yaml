# The path still answers, but a queue builds up and throughput falls far below its usual rate, as
# under incast or a pause storm. dts measures the standby first, which takes about a second.
name: congestion
description: The fast path clogs. Traffic moves to the one that measures better, and comes back.

load: {op: write, size: 64KiB, depth: 8}

steps:
  - wait: 2s  # dts learns the path's usual delay and throughput.
  - inject: {fault: throttle, path: fast, rate: 768KiB/s, for: 8s}
    expect: {path: spare, within: 3s}
  - expect: {path: fast, within: 30s}

abort_if: {stall_over: 2s}
pass_if: {stall_max: 500ms, switches_max: 2}
