# A queue builds up, so the path works but delivers far too late. Traffic must not wait for it, and
# the delayed data must do no harm when it arrives after the switch.
name: delay
description: The fast path gains half a second of delay. Traffic leaves without waiting for it.

load: {op: mixed}

steps:
  - inject: {fault: delay, path: fast, delay: 500ms, for: 3s}
    expect: {path: spare, within: 100ms}
  - expect: {path: fast, within: 30s}

abort_if: {stall_over: 2s}
pass_if: {stall_max: 150ms, switches_max: 2}
