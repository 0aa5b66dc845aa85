paths:
  - {name: a, transport: tcp, address: 127.0.0.1}
  - {name: b, transport: tcp, address: 127.0.0.2}
key_file: key
preload:
  subnets: [127.0.0.0/8, "::1/128"]
