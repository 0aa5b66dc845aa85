# Heavy loss and delay on what an interface sends. netem is in the kernel, so it reaches TCP and
# Soft-RoCE but not a RoCE NIC: for that, use delay.yaml or throttle.yaml. It needs root or
# CAP_NET_ADMIN, and --allow-interface-faults, and affects all traffic on the interface.
name: netem
description: The fast path's interface loses and delays packets.

load: {op: mixed}

steps:
  - inject: {fault: netem, interface: eth0, loss: 30%, delay: 500ms, jitter: 50ms, for: 3s}
    expect: {path: spare, within: 200ms}
  - expect: {path: fast, within: 30s}

abort_if: {stall_over: 2s}
pass_if: {stall_max: 250ms, switches_max: 2}
