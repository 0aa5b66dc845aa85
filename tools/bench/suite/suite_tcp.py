"""The TCP path with a live standby, beside sockperf, iperf3 and UCX."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

import hosts
import loads
import tcp_peers
from hosts import Host, Pair
from loads import Request
from model import Options, Plot, Report, Suite, Verdict, table
from stats import Samples, Spread, alternate, ratio, spread
from targets import Target

ROUNDS = 9
ECHO_ROUNDS_EACH = 2  # The round trip varies more between rounds than between contenders.
RUN_S = 0.2
MIB = 1 << 20

REQUESTS = {"echo": Request("echo", 64, 1),
            "bulk write": Request("write", MIB, 4), "bulk read": Request("read", MIB, 4),
            "write": Request("write", 64, 64), "read": Request("read", 64, 64),
            "send": Request("send", 64, 64)}
# A round's figure for UCX is the best of these. Those with a data layout use UCT, its lowest layer.
UCX_TESTS = {"echo": ("am_lat short", "tag_lat"),
             "bulk write": ("put_bw zcopy", "ucp_put_bw"), "bulk read": ("ucp_get",),
             "write": ("ucp_put_bw",), "read": ("ucp_get",), "send": ("am_bw short",)}
UCX_SMALL_COUNT = 20_000  # With dts's count, UCX would run for seconds.
BULK = ("bulk write", "bulk read")
STREAMERS = ("iperf3", "iperf3 -Z", "UCX")
TUNED = "dts, 1 MiB chunks"
TUNING = "chunk_size: 1MiB"
SMALL = ("write", "read", "send")


@contextlib.contextmanager
def pinned(host: Host, which: int) -> Iterator[None]:
    """Keeps all that the host's shell starts on the first or the last of its processors."""
    allowed = host.shell.script("taskset -cp $$").split()[-1]
    host.shell.script(f"taskset -cp {allowed.replace('-', ',').split(',')[which]} $$")
    try:
        yield
    finally:
        host.shell.script(f"taskset -cp {allowed} $$")


def peers(pair: Pair, case: str, request: Request) -> dict[str, Callable[[], float]]:
    if case in SMALL:
        request = Request(request.verb, request.size, request.depth, UCX_SMALL_COUNT)
    found: dict[str, Callable[[], float]] = {
        "UCX": lambda: min(tcp_peers.ucx(pair, request, test) for test in UCX_TESTS[case])}
    if case == "echo":
        found["sockperf"] = partial(tcp_peers.sockperf, pair, request)
    if case in BULK:
        found["iperf3"] = partial(tcp_peers.iperf3, pair, request)
        found["iperf3 -Z"] = partial(tcp_peers.iperf3, pair, request, "-Z")
    return found


def between(pair: Pair, rounds: int) -> Samples:
    with (pinned(pair.client, 0), pinned(pair.server, -1), loads.dts(pair, "tcp") as dts,
          loads.dts(pair, "tcp", TUNING) as tuned):
        cases = {}
        for case, request in REQUESTS.items():
            request = dts.lasting(RUN_S, request)
            cases[case] = peers(pair, case, request) | {"dts": partial(dts.nanoseconds, request)}
            if case in BULK:
                cases[case][TUNED] = partial(tuned.nanoseconds, request)
        echo = {"echo": cases.pop("echo")}
        return alternate(rounds * ECHO_ROUNDS_EACH, echo) | alternate(rounds, cases)


def measure(options: Options) -> Samples:
    rounds = options.rounds or ROUNDS
    if options.pair:
        return between(options.pair, rounds)
    with hosts.loopback() as first, hosts.loopback() as second:  # A shell for each processor.
        return between(Pair(first.client, second.server), rounds) | {"loopback": [1]}


def report(samples: Samples) -> Report:
    def times(case: str, name: str) -> list[float]:
        return samples[f"{case}/{name}"]

    def rates(case: str, name: str, amount: float) -> list[float]:
        return [amount / each for each in times(case, name)]

    def shares(peer: str) -> list[Spread]:
        return [ratio(times(case, peer), times(case, "dts")) for case in BULK]

    def listed(peer: str) -> str:
        return " and ".join(f"{share.median:.2f}" for share in shares(peer)) + f" of {peer}"

    delays = {peer: ratio(times("echo", "dts"), times("echo", peer))
              for peer in ("sockperf", "UCX")}
    gains = [ratio(times(case, "UCX"), times(case, "dts")) for case in SMALL]
    verdicts = [
        *(Verdict(Target.TCP_LATENCY, f"{delays[peer].median:.2f} of {peer}",
                  delays[peer].median <= most) for peer, most in (("sockperf", 1.05), ("UCX", 1))),
        *(Verdict(Target.TCP_BANDWIDTH, listed(peer),
                  all(share.median >= least for share in shares(peer)))
          for peer, least in (("iperf3", 0.95), ("UCX", 1))),
        Verdict(Target.TCP_RATE, f"At least {min(g.median for g in gains):.1f} times UCX, batched",
                all(gain.median >= 2 for gain in gains))]
    where = "on loopback" if "loopback" in samples else "between two hosts"
    return Report(verdicts, [
        f"Each of {len(times('write', 'dts'))} rounds, or {len(times('echo', 'dts'))} for the "
        f"round trip, runs every contender {where}, with each end "
        "pinned to a processor of its own. dts has default settings and a live standby. Both its "
        "ends poll, as do those of sockperf and UCX; iperf3 cannot. A round's figure for UCX is "
        "the best of its tests that do the same work, with 1 MiB segments for bulk.",
        table(["64 B round trip", "Median, µs", "dts / peer"],
              [[name, spread(times("echo", name), 1e-3), delays.get(name, "")]
               for name in ("dts", *delays)]),
        "`iperf3 -Z` sends a file with `sendfile`, which spares it a copy. The others send from "
        "memory, so the target is judged against plain iperf3.",
        table(["1 MiB", "Write, MB/s", "dts / this", "Read, MB/s", "dts / this"],
              [[name, *(cell for case, share in zip(BULK, shares(name))
                        for cell in (spread(rates(case, name, MIB * 1e3)),
                                     share if name in STREAMERS else ""))]
               for name in ("dts", TUNED, *STREAMERS)]),
        Plot("tcp-bandwidth", f"1 MiB over TCP, {where}", "MB/s", ["Write", "Read"],
             {name: [spread(rates(case, name, MIB * 1e3)) for case in BULK]
              for name in ("dts", TUNED, *STREAMERS)}),
        "At depth 64, dts posts batches that share a system call, and UCX makes one for each "
        "operation. Operations that are posted to dts one by one would not have this advantage.",
        table(["64 B, thousands a second", "dts", "UCX", "dts / UCX"],
              [[case.title(), *(spread(rates(case, name, 1e6)) for name in ("dts", "UCX")), gain]
               for case, gain in zip(SMALL, gains)])])


SUITE = Suite("TCP beside sockperf, iperf3 and UCX", [loads.DTS_LOAD], measure, report,
              between_hosts=True)
