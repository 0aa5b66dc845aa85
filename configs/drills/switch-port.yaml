# Breaks the network itself, with two commands of your own. Here `switch-port` stands for your script
# that shuts a port and opens it again. They run under /bin/sh, and only with --allow-commands.
# The repair runs even if the break fails or the drill is killed, so it must be safe to run on a
# port that is up. Neither command may depend on the path that is broken.
name: switch-port
description: The switch port of the fast path is shut, and opened again.

load: {op: mixed}

steps:
  - inject:
      fault: command
      break: switch-port down
      repair: switch-port up
      path: fast  # The path that `break` cuts. The drill refuses to cut the last healthy path.
      for: 3s     # This and `within` count from when `break` returns.
    expect: {path: spare, within: 500ms}
  - expect: {path: fast, within: 60s}

abort_if: {stall_over: 2s}
pass_if: {stall_max: 250ms, switches_max: 2}
