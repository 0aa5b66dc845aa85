# The path reports a failure, as a queue pair does when its port goes down or its retries run out.
# dts need not wait to detect that, so the bounds are tighter than for a silent failure.
name: path-error
description: The fast path fails under eight connections at once. All move, and all come back.

load: {op: mixed, connections: 8}

steps:
  - inject: {fault: error, path: fast, for: 2s}
    expect: {path: spare, within: 50ms}  # For the last connection to move.
  - expect: {path: fast, within: 30s}

abort_if: {stall_over: 2s, errors_over: 0}
pass_if: {stall_max: 100ms, switches_max: 2}  # For each connection.
