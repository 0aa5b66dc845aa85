# RoCE on one NIC, with TCP standing by on another, so that no one port, cable or switch carries
# both. The two ends match their paths by name; each gives its own interfaces.
paths:
  - name: fast
    transport: roce
    interface: eth0
  - name: spare
    transport: tcp
    interface: eth1
    port: 7472-7535  # For a firewall. Each worker takes one port. The default is any free port.

# Refuse to start on TCP, which would hide a broken RDMA set-up. Failover to TCP still works.
require: roce

# Make a key with `dts keygen`, and copy it to every host. With one, the standby is encrypted.
# key_file: /etc/dts/key
