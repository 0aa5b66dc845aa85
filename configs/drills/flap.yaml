# A bad cable or optic: the path comes and goes. Returning to it each time would stall traffic each
# time, so dts must switch once and stay on the standby. Keep `up` below the config's `hold_down`.
name: flap
description: The fast path comes and goes. Traffic leaves once, and returns only when it is steady.

load: {op: mixed}

steps:
  - inject: {fault: flap, path: fast, down: 600ms, up: 400ms, for: 5s}
    expect: {path: spare, within: 100ms}
  - expect: {path: fast, within: 30s}

abort_if: {stall_over: 2s}
pass_if: {stall_max: 150ms, switches_max: 2}  # Two in all, not two for each of the five flaps.
