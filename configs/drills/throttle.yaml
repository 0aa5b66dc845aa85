# Congestion: the path answers every probe, but carries a fraction of what it did. dts needs several
# 100 ms readings to believe that, and gauges the spare before it moves.
name: throttle
description: The fast path is squeezed to a trickle. Traffic moves, and returns once it is fast again.

load: {op: write, size: 16KiB, depth: 16}

steps:
  - wait: 3s  # dts compares with what the path usually gives, and must learn that first.
  - inject: {fault: throttle, path: fast, rate: 2Mbit/s, for: 5s}
    expect: {path: spare, within: 3s}
  - expect: {path: fast, within: 30s}

abort_if: {stall_over: 2s}
# An idle throttled path passes probes. Going back to it too early would show as more switches.
pass_if: {stall_max: 500ms, switches_max: 2}
