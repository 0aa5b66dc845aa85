# Faults of random kinds and lengths, at random moments. A seed always draws the same steps, on any
# host: try others with --seed, and see what one draws with --dry-run.
name: random
description: Random faults on the fast path, each followed by a return to it.
seed: 7

load: {op: mixed, connections: 2}

steps:
  - random:
      rounds: 2  # Each failback takes twice as long as the last, as the hold-down doubles.
      pick:      # Each round takes one of these...
        - inject: {fault: blackhole, path: fast, for: 1s..2s}
          expect: &leave {path: spare, within: 100ms}
        - inject: {fault: error, path: fast, for: 200ms..2s}
          expect: *leave
        - inject: {fault: drop_acks, path: fast, for: 1s..2s}
          expect: *leave
        - inject: {fault: flap, path: fast, down: 600ms, up: 200ms, for: 1s..2s}
          expect: *leave
      then:      # ...and then all of these.
        - expect: {path: fast, within: 30s}
        - wait: 10ms..500ms

abort_if: {stall_over: 2s}
pass_if: {stall_max: 150ms, switches_max: 4}
