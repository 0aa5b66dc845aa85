# A start for programs under `dts run`. Both hosts need the same key and the same path names.

paths:
  - {name: fast, transport: roce, interface: eth0}
  - {name: spare, transport: tcp, interface: eth1}

# The shim needs a key. Make it with `dts keygen`, and copy it to every host.
key_file: /etc/dts/key

preload:
  # Only connections to or from these addresses are tried. The rest stay on plain TCP.
  subnets: [192.0.2.0/24]
  # Raise it for a program that leaves its input unread for long, and should stay protected meanwhile.
  unread_max: 1s
  # Polls for this long before sleeping. Without a spare core for each thread, it is slower.
  spin: 0s
