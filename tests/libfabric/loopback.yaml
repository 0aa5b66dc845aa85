paths:
  - {name: fast, transport: tcp, address: 127.0.0.1}
  - {name: spare, transport: tcp, address: 127.0.0.2}
detect_floor: 5s
connect_timeout: 30s
