"""RoCE with a live TCP standby, beside perftest, UCX and bare verbs."""

from functools import partial

import loads
import rdma_peers
from hosts import Pair
from lab import in_lab
from loads import Request
from model import Options, Plot, Report, Suite, Verdict, table
from stats import Samples, Spread, alternate, figure, ratio, size_name, spread
from targets import Target

ROUNDS = 12
LATENCY_ROUNDS_EACH = 8  # Latency rounds are cheap: they are short, and start no process.
STREAM_S = 0.35
LATENCY_S = 0.03

STREAMS = {f"{verb.title()}, {size_name(size)}": Request(verb, size, depth)
           for verb in ("write", "read")
           for size, depth in ((4 << 10, 64), (64 << 10, 16), (1 << 20, 2))}
LATENCIES = {"Write": Request("write", 64, 1), "Read": Request("read", 64, 1),
             "Send and reply": Request("echo", 64, 1)}
PEERS = ("perftest", "UCX", "bare verbs")


def between(pair: Pair, rounds: int) -> Samples:
    with loads.bare_verbs(pair) as bare, loads.dts(pair, "roce") as dts:
        own = {"dts": dts.nanoseconds, "bare verbs": bare.nanoseconds}
        every = own | {"perftest": partial(rdma_peers.perftest, pair, bare),
                       "UCX": partial(rdma_peers.ucx, pair, bare)}
        samples: Samples = {}
        for cases, contenders, seconds, count in (
                (LATENCIES, own, LATENCY_S, rounds * LATENCY_ROUNDS_EACH),
                (STREAMS, every, STREAM_S, rounds)):
            requests = {case: dts.lasting(seconds, request) for case, request in cases.items()}
            samples |= alternate(count, {
                case: {name: partial(run, request) for name, run in contenders.items()}
                for case, request in requests.items()})
        return samples | {"repeats": [dts.repeats]}


def measure(options: Options) -> Samples:
    rounds = options.rounds or ROUNDS
    if options.pair:
        return between(options.pair, rounds)
    return in_lab(between, rounds) | {"emulated": [1]}


def span(spreads: list[Spread]) -> str:
    return " to ".join(f"{pick(s.median for s in spreads):.2f}" for pick in (min, max))


def report(samples: Samples) -> Report:
    def rate(case: str, name: str) -> Spread:
        return spread([STREAMS[case].size / each * 1e3 for each in samples[f"{case}/{name}"]])

    shares = {peer: [ratio(samples[f"{case}/{peer}"], samples[f"{case}/dts"]) for case in STREAMS]
              for peer in PEERS}
    delays = [ratio(samples[f"{case}/dts"], samples[f"{case}/bare verbs"]) for case in LATENCIES]
    where = " (emulated)" if "emulated" in samples else ""
    verdicts = [
        Verdict(Target.ROCE_BANDWIDTH, f"{span(shares['perftest'])} of perftest",
                all(share.median >= 0.97 for share in shares["perftest"])),
        Verdict(Target.ROCE_BANDWIDTH, f"{span(shares['UCX'])} of UCX{where}",
                all(share.median >= 1 for share in shares["UCX"])),
        Verdict(Target.ROCE_LATENCY, ", ".join(f"{d.median:.2f}" for d in delays) + where,
                all(delay.median <= 1.05 for delay in delays))]
    return Report(verdicts, [
        f"Each of {len(samples[next(iter(STREAMS)) + '/dts'])} rounds moves the same bytes with "
        "every contender, on one queue pair at the port's MTU. The initiator polls and the target "
        "sleeps. UCX is its lowest layer, UCT, on `rc_verbs` with no copy. *Bare verbs* is "
        "`tools/bench/pair/verbs_load`, timed by the same loop as dts. dts has default settings; "
        f"{samples['repeats'][0]:.0f} of its turns were repeated because it had left RoCE or lost "
        "its standby.",
        table(["MB/s", "Depth", "dts", *PEERS, *(f"dts / {peer}" for peer in PEERS)],
              [[case, request.depth, *(figure(rate(case, name).median) for name in ("dts", *PEERS)),
                *(shares[peer][at] for peer in PEERS)]
               for at, (case, request) in enumerate(STREAMS.items())]),
        Plot("roce-bandwidth", f"Bandwidth over RoCE{where}", "MB/s", list(STREAMS),
             {name: [rate(case, name) for case in STREAMS] for name in ("dts", *PEERS)}),
        f"Latency is the median operation in each of {len(samples['Write/dts'])} rounds, from post "
        "to completion. A send is timed to the peer's reply, with both ends polling.",
        table(["64 B, µs", "dts", "Bare verbs", "Ratio"],
              [[case, *(spread(samples[f"{case}/{name}"], 1e-3) for name in ("dts", "bare verbs")),
                delay] for case, delay in zip(LATENCIES, delays)])])


SUITE = Suite("RoCE beside perftest, UCX and bare verbs", [loads.DTS_LOAD, loads.VERBS_LOAD],
              measure, report, between_hosts=True)
