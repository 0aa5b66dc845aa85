# An example for programs under `dts run`. Both hosts need the same key and the same path names.

paths:
  - {name: fast, transport: roce, interface: eth0}
  - {name: spare, transport: tcp, interface: eth1}

# The shim needs a key. Make it with `dts keygen`, and copy it to every host.
key_file: /etc/dts/key

preload:
  # The shim moves only connections to or from these addresses to dts. The rest stay on plain TCP.
  subnets: [192.0.2.0/24]
