"""What encryption costs, beside a path in the clear and OpenSSL's TLS."""

import contextlib
import secrets
from collections.abc import Iterator
from functools import partial

import hosts
import loads
from hosts import Host, Pair
from lab import in_lab
from loads import Load, Request
from model import Options, Report, Suite, Verdict, table
from stats import Samples, Spread, alternate, ratio, spread
from suite_tcp import MIB, pinned
from targets import Target

TLS_STREAM = "//tools/bench/sockets:tls_stream"
ROUNDS = 21
RUN_S = 0.15
REQUESTS = {"echo": Request("echo", 64, 1), "write": Request("write", MIB, 4)}
TRANSPORTS = {"tcp": "TCP", "datagram": "Datagrams over UDP", "roce": "RoCE (emulated)"}


def with_key(pair: Pair, transport: str, encrypt: str) -> contextlib.AbstractContextManager[Load]:
    key = f"dts-key-1:{secrets.token_hex(32)}"

    def config(host: Host) -> str:
        return f"""paths:
- {{name: first, transport: {transport}, address: "{host.address}"}}
- {{name: standby, transport: tcp, address: "{host.standby}"}}
first_path_wait: 20s
connect_timeout: 30s
key_file: {host.shell.write("key", key)}
encrypt: {encrypt}
"""
    return loads.dts_with(pair, config)


@contextlib.contextmanager
def tls(pair: Pair) -> Iterator[Load]:
    client, server = pair.client, pair.server
    with server.shell.start(loads.path_of(server, TLS_STREAM), "serve", server.address) as serving:
        port = serving.expect("listening ").split()[1]
        with client.shell.start(loads.path_of(client, TLS_STREAM), "connect", server.address,
                                port) as job:
            yield Load(job, [], [])


def compare(pair: Pair, rounds: int, transport: str) -> Samples:
    with (with_key(pair, transport, "required") as encrypted,
          with_key(pair, transport, "false") as clear, tls(pair) as stream):
        cases = {}
        for case, request in REQUESTS.items():
            request = encrypted.lasting(RUN_S, request)
            contenders = {"encrypted": encrypted, "clear": clear}
            if (transport, case) == ("tcp", "write"):
                contenders["tls"] = stream
            cases[f"{transport}/{case}"] = {name: partial(load.nanoseconds, request)
                                            for name, load in contenders.items()}
        return alternate(rounds, cases)


def on_roce(pair: Pair, rounds: int) -> Samples:
    return compare(pair, rounds, "roce")


def measure(options: Options) -> Samples:
    rounds = options.rounds or ROUNDS
    with hosts.loopback() as first, hosts.loopback() as second:  # A shell for each processor.
        pair = Pair(first.client, second.server)
        with pinned(pair.client, 0), pinned(pair.server, -1):
            samples = compare(pair, rounds, "tcp") | compare(pair, rounds, "datagram")
    return samples | in_lab(on_roce, 2 * rounds)


def report(samples: Samples) -> Report:
    def cost(case: str) -> Spread:
        return ratio(samples[f"{case}/encrypted"], samples[f"{case}/clear"])

    def rate(name: str) -> Spread:
        return spread([MIB * 1e3 / each for each in samples[name]])

    of_tls = ratio(samples["tcp/write/tls"], samples["tcp/write/encrypted"]).median
    delay = cost("tcp/echo").median
    echo, write = (cost(f"roce/{case}").median for case in REQUESTS)
    return Report([
        Verdict(Target.ENCRYPTED_BANDWIDTH, f"{of_tls:.2f} of it", of_tls >= 1),
        Verdict(Target.ENCRYPTED_LATENCY, f"{delay:.2f}", delay <= 1.15),
        Verdict(Target.ENCRYPTED_STANDBY,
                f"{echo:.2f} for a round trip; {write:.2f} for 1 MiB writes (emulated)",
                max(echo, write) <= 1.02),
    ], [
        f"Each of {len(samples['tcp/echo/clear'])} rounds runs a connection with `encrypt: "
        "required` and one with `encrypt: false`, on loopback, with each end polling on a "
        "processor of its own. RoCE has twice the rounds, in the lab, and there only the standby "
        "is encrypted.",
        table(["Path", "64 B round trip, µs", "In the clear", "Ratio", "1 MiB writes, MB/s",
               "In the clear"],
              [[label, *(spread(samples[f"{name}/echo/{how}"], 1e-3)
                         for how in ("encrypted", "clear")), cost(f"{name}/echo"),
                *(rate(f"{name}/write/{how}") for how in ("encrypted", "clear"))]
               for name, label in TRANSPORTS.items()]),
        "In the same rounds, OpenSSL's TLS 1.3 with the same cipher, blocking sockets and "
        f"read-ahead carries {rate('tcp/write/tls')} MB/s."])


SUITE = Suite("Encryption", [loads.DTS_LOAD, TLS_STREAM], measure, report)
