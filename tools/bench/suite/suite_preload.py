"""A socket that the shim has borrowed, beside the blocking API, kernel TCP and librspreload."""

import contextlib
import sys

import sockets
from echo import (BASE, CONTENDERS, KERNEL, RSOCKETS, SHIMMED, SPINNING, compare, connect,
                  connect_over_roce)
from hosts import Failure, Host, Job, Pair, Shell
from lab import NORMAL_PRIORITY, in_lab
from model import Options, Report, Suite, table
from namespaces import private_loopback
from sockets import ask
from stats import Samples, ratio, spread


def system_calls(shell: Shell, client: Job) -> float:
    """Per round trip, in the program's own thread. Unlike a tracer, perf keeps the timing."""
    with shell.start("perf", "stat", "-x,", "-e", "raw_syscalls:sys_enter", "-t", client.pid,
                     "--delay", -1, "--control", "fd:0,1") as perf:
        perf.expect("ack", after="enable")
        trips, _ = ask(client, "trips 500")
        perf.signal("INT")
        return float(perf.expect("sys_enter").partition(",")[0]) / trips


def measure(options: Options) -> Samples:
    with private_loopback() as shell, contextlib.ExitStack() as stack:
        sockets.share_key(shell)
        host = Host(shell, "127.0.0.1", "127.0.0.2", "bazel-bin")
        clients = {name: connect(stack, Pair(host, host), sockets.LOOPBACK, name)
                   for name in (BASE, SHIMMED, SPINNING, KERNEL)}
        samples = compare(shell, clients, options.rounds or 41, trips=50, stream=50)
        try:
            samples |= {f"calls/{name}": [system_calls(shell, client)]
                        for name, client in clients.items()}
        except (Failure, ValueError) as failure:
            print(f"bench: perf cannot count system calls here: {failure}", file=sys.stderr)
    return samples


def measure_in_guest(pair: Pair, rounds: int) -> Samples:
    shell = pair.client.shell
    sockets.share_key(shell, pair.server.shell)
    with contextlib.ExitStack() as stack:
        clients = connect_over_roce(stack, pair, (BASE, SHIMMED, KERNEL, RSOCKETS))
        samples = compare(shell, clients, rounds, trips=250, stream=400)
    return samples


def measure_lab(options: Options) -> Samples:
    return in_lab(measure_in_guest, options.rounds or 15, options=NORMAL_PRIORITY)


def report(samples: Samples) -> Report:
    names = [name for name in CONTENDERS if f"trips/{name}" in samples]
    blocks = [table(
        ["", "64 B round trip, µs", "/ blocking API", "Stream, MB/s", "/ blocking API"],
        [[name, *(cell for case, scale in (("trips", 1e-3), ("stream", 1e-6))
                  for cell in (spread(samples[f"{case}/{name}"], scale),
                               ratio(samples[f"{case}/{name}"], samples[f"{case}/{BASE}"])))]
         for name in names])]
    if f"calls/{BASE}" in samples:
        blocks.append(table(["", "System calls per round trip, in the client's own thread"],
                            [[name, spread(samples[f"calls/{name}"])] for name in names]))
    return Report([], blocks)


SUITE = Suite("A borrowed socket over loopback", sockets.PROGRAMS, measure, report,
              by_default=False, settings={"realtime": False})
LAB_SUITE = Suite("A borrowed socket over emulated RoCE", sockets.PROGRAMS, measure_lab, report,
                  by_default=False)
