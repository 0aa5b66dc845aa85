"""The datagram path's share of a bottleneck, beside a TCP flow."""

import itertools
from collections.abc import Sequence

import routed
from hosts import Failure, Pair
from lab import NORMAL_PRIORITY, in_lab
from model import DTS_TARGET, Options, Report, Suite, table
from namespaces import namespace
from stats import Samples, add, cases_of, rotated, spread


def share(rounds: int, seconds: int, mbit: int, queues_ms: Sequence[int], names: Sequence[str],
          delay_ms: int = 0) -> Samples:
    samples: Samples = {}
    with namespace("router") as router, routed.behind(router, router) as ends:
        if delay_ms:
            router.script(f"tc qdisc add dev left root netem delay {delay_ms}ms limit 10000")
        for number, queue_ms, name in itertools.product(range(rounds), queues_ms, names):
            routed.limit_rate(router, "right", mbit * 1000, mbit * 125 * queue_ms)
            result = ends.goodput(rotated(("TCP", name), number), 2, seconds)
            total = result["TCP"] + result[name]
            if total == 0:
                raise Failure("neither load made progress")
            case = f"{name}, {queue_ms} ms"
            add(samples, f"{case}/share", 100 * result[name] / total)
            add(samples, f"{case}/used", 100 * total * 8 / mbit)
            add(samples, f"{case}/busy", result["busy"])
    return samples


def measure(options: Options) -> Samples:
    return share(options.rounds or 3, options.settings["seconds"], mbit=50, queues_ms=(5, 50),
                 names=("datagram", "TCP control"))


def measure_in_guest(_pair: Pair, rounds: int, seconds: int) -> Samples:
    return share(rounds, seconds, mbit=10, queues_ms=(10, 100), names=("datagram",), delay_ms=20)


def measure_lab(options: Options) -> Samples:
    return in_lab(measure_in_guest, options.rounds or 3, options.settings["seconds"],
                  options=("--device", "none", "--limit", 3600, *NORMAL_PRIORITY))


def report(samples: Samples) -> Report:
    return Report([], [table(
        ["Flow beside TCP, queue", "Its share, %", "Both flows, % of the link", "CPU busy, %"],
        [[case, *(spread(samples[f"{case}/{name}"]) for name in ("share", "used", "busy"))]
         for case in cases_of(samples)])])


SUITE = Suite("Datagrams sharing a bottleneck with TCP", [DTS_TARGET], measure, report,
              by_default=False, settings={"seconds": 6, "realtime": False})
LAB_SUITE = Suite("Datagrams sharing an emulated bottleneck with delay", [DTS_TARGET], measure_lab,
                  report, by_default=False, settings={"seconds": 6})
