"""The Engine's blocking calls beside sockets, and its batches beside a Worker."""

import contextlib
from collections.abc import Callable
from functools import partial

import sockets
from echo import BASE, INTO, KERNEL, LAB, RSOCKETS, compare, connect, connect_over_roce
from hosts import Host, Job, Pair
from lab import NORMAL_PRIORITY, in_lab
from model import Options, Report, Suite, Verdict, table
from namespaces import private_loopback
from sockets import ask
from stats import Samples, alternate, figure, ratio, spread
from targets import Target

PAGES = {"worker": "On a `Worker`", "batch": "One `Engine` batch", "single": "One call each"}
COMPUTING = {"compute-batch": "An `Engine` batch", "compute-worker": "A bare `Worker`"}
COMPUTE_BYTES = 16 << 20


def start_batch_load(stack: contextlib.ExitStack, pair: Pair, network: tuple[str, str],
                     mib: int) -> Job:
    """Returns the client, warmed up."""
    def start(host: Host, role: str, port: str) -> Job:
        config = sockets.write_config(host.shell, "batch", *network)
        return stack.enter_context(host.shell.start(
            "env", f"DTS_CONFIG={config}", "DTS_LOG=off", f"{sockets.DIRECTORY}/batch_load", role,
            pair.server.address, port, mib))

    client = start(pair.client, "dial", sockets.port_of(start(pair.server, "serve", "0")))
    for command in ("worker", "batch"):
        ask(client, command)
    return client


def timed(client: Job, *commands: str) -> dict[str, Callable[[], float]]:
    def nanoseconds(command: str) -> float:
        return ask(client, command)[1]

    return {command: partial(nanoseconds, command) for command in commands}


def measure(options: Options) -> Samples:
    rounds = options.rounds or 41
    with private_loopback() as shell, contextlib.ExitStack() as stack:
        sockets.share_key(shell)
        host = Host(shell, "127.0.0.1", "127.0.0.2", "bazel-bin")
        pair = Pair(host, host)
        clients = {name: connect(stack, pair, sockets.LOOPBACK, name)
                   for name in (BASE, INTO, KERNEL)}
        samples = compare(shell, clients, rounds, trips=50, stream8=50)
        client = start_batch_load(stack, pair, sockets.LOOPBACK, 200)
        samples |= alternate(rounds, {"pages": timed(client, *PAGES),
                                      "long": timed(client, "untimed", "timed"),
                                      "takeover": timed(client, "atomic")})
    return samples


def measure_in_guest(pair: Pair, rounds: int) -> Samples:
    sockets.share_key(pair.client.shell, pair.server.shell)
    with contextlib.ExitStack() as stack:
        clients = connect_over_roce(stack, pair, (BASE, INTO, RSOCKETS))
        samples = compare(pair.client.shell, clients, rounds, trips=250, stream8=400)
    with contextlib.ExitStack() as stack:
        client = start_batch_load(stack, pair, LAB, 32)
        samples |= alternate((rounds + 1) // 2, {"pages": timed(client, "worker", "batch")})
        for command in COMPUTING:
            moved, nanoseconds = ask(client, command)
            samples |= {f"moved/{command}": [moved], f"took/{command}": [nanoseconds]}
    return samples


def measure_lab(options: Options) -> Samples:
    return in_lab(measure_in_guest, options.rounds or 15, options=NORMAL_PRIORITY)


def blocking_table(samples: Samples, peer: str) -> str:
    return table(["", "64 B round trip, µs", f"/ {peer}", "8 KiB stream, MB/s", f"/ {peer}"], [
        [name, *(cell for case, scale in (("trips", 1e-3), ("stream8", 1e-6)) for cell in (
            spread(samples[f"{case}/{name}"], scale),
            ratio(samples[f"{case}/{name}"], samples[f"{case}/{peer}"]) if name != peer else ""))]
        for name in (BASE, INTO, peer)])


def blocking_verdict(samples: Samples, target: Target, case: str, peer: str,
                     is_met: Callable[[float], bool], note: str = "") -> Verdict:
    ratios = [ratio(samples[f"{case}/{name}"], samples[f"{case}/{peer}"]).median
              for name in (BASE, INTO)]
    measured = f"{figure(ratios[0])}, and {figure(ratios[1])} with `receive_into`{note}"
    return Verdict(target, measured, all(map(is_met, ratios)))


def pages_table(samples: Samples) -> str:
    return table(["2,048 writes of 16 KiB", "Time, ms", "/ `Worker`"], [
        [words, spread(samples[f"pages/{name}"], 1e-6),
         ratio(samples[f"pages/{name}"], samples["pages/worker"]) if name != "worker" else ""]
        for name, words in PAGES.items() if f"pages/{name}" in samples])


def pages_verdict(samples: Samples, where: str) -> Verdict:
    median = ratio(samples["pages/batch"], samples["pages/worker"]).median
    return Verdict(Target.BATCH, f"{figure(median)} {where}", median <= 1.1)


def report(samples: Samples) -> Report:
    return Report([
        blocking_verdict(samples, Target.BLOCKING_TCP_LATENCY, "trips", KERNEL,
                         lambda r: r <= 1.25),
        blocking_verdict(samples, Target.BLOCKING_TCP_STREAM, "stream8", KERNEL,
                         lambda r: r >= 0.8),
        pages_verdict(samples, "on TCP"),
    ], [
        f"Each of {len(samples['pages/batch'])} rounds runs every contender on loopback. Both ends "
        "sleep while they wait, and use plain memory. dts has a live standby, and "
        "`detect_floor: 1s` keeps it from switching. The socket program makes one `write` and one "
        "`read` for each message, with `TCP_NODELAY`.",
        blocking_table(samples, KERNEL),
        "The pages go from a region to a region. The `Worker` keeps its queue full, and sleeps in "
        "`poll`.",
        pages_table(samples),
        "A 200 MiB write with a timeout takes "
        f"{ratio(samples['long/timed'], samples['long/untimed'])} of the time of one without. Just "
        "after a server's thread has left dts to compute, a peer's atomic waits "
        f"{spread(samples['takeover/atomic'], 1e-6)} ms for the background thread."])


def report_lab(samples: Samples) -> Report:
    finished = samples["moved/compute-batch"][0] >= COMPUTE_BYTES
    return Report([
        blocking_verdict(samples, Target.BLOCKING_ROCE_LATENCY, "trips", RSOCKETS, lambda r: r <= 1,
                         " (emulated)"),
        blocking_verdict(samples, Target.BLOCKING_ROCE_STREAM, "stream8", RSOCKETS,
                         lambda r: r >= 1.2, " (emulated)"),
        pages_verdict(samples, "on RoCE (emulated)"),
        Verdict(Target.OVERLAP, f"Finishes in {samples['took/compute-batch'][0] / 1e9:.2f} s "
                "(emulated)" if finished else "Does not finish", finished),
    ], [
        f"The same programs run for {len(samples[f'trips/{BASE}'])} rounds on emulated RoCE, "
        "beside the socket program under rdma-core's `librspreload`, which has no failover.",
        blocking_table(samples, RSOCKETS),
        pages_table(samples),
        "Last, the client starts 16 MiB of those writes, and then computes for up to 4 s on the "
        "guest's one processor with no call that polls.",
        table(["", "MiB written while computing"],
              [[words, f"{samples[f'moved/{command}'][0] / (1 << 20):.3g}"]
               for command, words in COMPUTING.items()])])


SUITE = Suite("Blocking calls and batches over loopback", sockets.PROGRAMS, measure, report)
LAB_SUITE = Suite("Blocking calls and batches over emulated RoCE", sockets.PROGRAMS, measure_lab,
                  report_lab)
