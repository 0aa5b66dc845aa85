# Takes a real port down, so the NIC, its driver and the peer take part. That affects all traffic
# on the interface, including your ssh session if it runs there. It needs root or CAP_NET_ADMIN, and
# --allow-interface-faults. The link comes back even if the drill is killed.
name: link-down
description: The fast path's port goes down, and comes up again.

load: {op: mixed}

steps:
  - inject: {fault: link_down, interface: eth0, for: 3s}  # The interface of `fast`.
    expect: {path: spare, within: 200ms}
  - expect: {path: fast, within: 60s}  # A real link may train for many seconds.

abort_if: {stall_over: 2s}
pass_if: {stall_max: 250ms, switches_max: 2}
