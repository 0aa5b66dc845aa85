# Requests arrive but nothing comes back, so the sender cannot know what took effect. Sending it all
# again would deliver a message twice, or add to a counter twice. The verified load would see that.
name: lost-acks
description: Acknowledgements are lost. Every operation still takes effect exactly once.

load: {op: mixed, depth: 64, size: 1KiB}  # Deep, so that many operations are unacknowledged.

steps:
  - inject: {fault: drop_acks, path: fast, for: 3s}
    expect: {path: spare, within: 100ms}
  - expect: {path: fast, within: 30s}

abort_if: {stall_over: 2s}
pass_if: {stall_max: 150ms, switches_max: 2}
