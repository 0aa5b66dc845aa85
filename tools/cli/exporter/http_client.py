"""The HTTP client of exporter_test.sh. Every address is on the test's own loopback.

get URL               prints the page
query SERVER QUERY    succeeds if that Prometheus has data for the query
dashboard SERVER FILE the same for every query of a Grafana dashboard
abuse PORT            checks the exporter's answers to bad requests
"""

import json
import re
import socket
import sys
import urllib.parse
import urllib.request


def get(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return str(reply.read().decode())


def has_data(server: str, query: str) -> bool:
    found = json.loads(get(f"{server}/api/v1/query?{urllib.parse.urlencode({'query': query})}"))
    return any(each["value"][1] != "NaN" for each in found["data"]["result"])


def check_dashboard(server: str, file: str) -> None:
    with open(file, encoding="utf-8") as text:
        panels = json.load(text)["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(queries) >= len(panels) > 0
    for query in queries:
        filled = re.sub(r"\$__\w+", "5m", query).replace("$instance", ".*")
        assert has_data(server, filled), f"no data for {query}"


def abuse(port: int) -> None:
    def status_for(request: bytes) -> int:
        with socket.create_connection(("127.0.0.1", port), 60) as client:
            client.sendall(request)
            return int(client.makefile("rb").read().split()[1])

    good = b"GET /metrics?x=1 HTTP/1.1\r\nHost: a\r\n"
    for request, status in (
            (good + b"\r\n", 200), (b"HEAD /metrics HTTP/1.0\r\n\r\n", 200),
            (b"GET /../etc/passwd HTTP/1.1\r\n\r\n", 404), (b"\x16\x03\x01\r\n\r\n", 400),
            (b"DELETE /metrics HTTP/1.1\r\n\r\n", 405), (good + b"X: " + b"y" * 100_000, 431),
            (good + b"Content-Length: 99999999999\r\n\r\n", 413),
            (good + b"Transfer-Encoding: chunked\r\n\r\n", 413), (good, 408)):
        assert (got := status_for(request)) == status, (request[:60], got)
    idle = [socket.create_connection(("127.0.0.1", port), 60) for _ in range(200)]
    assert status_for(good + b"\r\n") == 200
    for client in idle:
        client.close()


match sys.argv[1:]:
    case ["get", url]:
        print(get(url))
    case ["query", server, query]:
        sys.exit(not has_data(server, query))
    case ["dashboard", server, file]:
        check_dashboard(server, file)
    case ["abuse", port]:
        abuse(int(port))
    case _:
        sys.exit(__doc__)
