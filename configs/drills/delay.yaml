# A queue builds up, and the path is alive but far too late. Traffic must not wait for it, and what
# was held up must do no harm after the move.
name: delay
description: The fast path gains half a second of delay. Traffic leaves without waiting for it.

load: {op: mixed}

steps:
  - inject: {fault: delay, path: fast, delay: 500ms, for: 3s}
    expect: {path: spare, within: 100ms}
  - expect: {path: fast, within: 30s}

abort_if: {stall_over: 2s}
pass_if: {stall_max: 150ms, switches_max: 2}
