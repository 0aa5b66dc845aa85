# Drills a real service under its own traffic. Run it as the service's user, on the service's host;
# the service's config needs `drills: allow`. First see what the drill would do:
#
#   dts drill live-service.yaml --dry-run
#
# The drill cannot check a service's data, so it reports no lost or corrupt counts. If the service
# is idle the verdict is "inconclusive".
name: live-service
description: The fast path of a running service goes silent.

target:
  process: blockstore  # Your program, as `dts stat` names it. Or pass --pid.
  # peer: 192.0.2.7    # Only its connections to this host.
  connections_max: 50  # If more match, the drill is refused.

steps:
  - inject: {fault: blackhole, path: fast, for: 3s}
    expect: {path: spare, within: 100ms}
  - expect: {path: fast, within: 30s}

# Undo the fault at once if a connection stalls for this long or breaks.
abort_if: {stall_over: 1s, errors_over: 0}
pass_if: {stall_max: 150ms, switches_max: 2}
