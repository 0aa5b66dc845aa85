"""What a transport keeps for each idle peer. The datagram transport has limits to keep."""

import time
from collections.abc import Sequence

from hosts import Pair, Shell
from lab import NORMAL_PRIORITY, in_lab
from model import Options, Report, Suite, table
from namespaces import private_loopback, records
from stats import Samples, add, cases_of, spread, turns

PROGRAMS = ["//tools/bench:idle_peers"]
DATAGRAM_BYTES_LIMIT = 2048
RUN_LIMIT_S = 3600  # The program itself fails after a minute without progress.
# How many processes share each kind of memory. The kernel's figure is the whole machine's.
KINDS = {"heap": 1, "resident": 1, "pinned": 1, "kernel": 2}


def footprints(shell: Shell, address: str, transports: Sequence[str], rounds: int,
               peers: int) -> Samples:
    samples: Samples = {}
    for transport in turns(rounds, transports):
        output = shell.run("bazel-bin/tools/bench/idle_peers", transport, address, peers,
                           limit_s=RUN_LIMIT_S)
        for end in sorted(records(output), key=lambda end: str(end["end"])):
            case = f"{transport}, {end['end']}"
            none, one, many = end["none"], end["one"], end["all"]
            for kind, sharers in KINDS.items():
                add(samples, f"{case}/{kind}", (many[kind] - one[kind]) / sharers / (peers - 1))
            add(samples, f"{case}/first heap", one["heap"] - none["heap"])
            add(samples, f"{case}/first descriptors", one["descriptors"] - none["descriptors"])
            add(samples, f"{case}/descriptors", many["descriptors"] - none["descriptors"])
        time.sleep(1)  # The kernel frees sockets late.
    return samples


def measure(options: Options) -> Samples:
    transports = ["datagram"] if options.settings["datagram-only"] else ["datagram", "tcp"]
    with private_loopback() as shell:
        return footprints(shell, "127.0.0.1", transports, options.rounds or 3,
                          options.settings["peers"])


def measure_in_guest(pair: Pair, rounds: int, peers: int) -> Samples:
    return footprints(pair.client.shell, pair.client.address, ["roce"], rounds, peers)


def measure_lab(options: Options) -> Samples:
    peers = options.settings["peers"]
    return in_lab(measure_in_guest, options.rounds or 3, peers,
                  options=("--memory", 1024 + peers * 2 // 5, "--limit", RUN_LIMIT_S,
                           *NORMAL_PRIORITY))


def report(samples: Samples) -> Report:
    rows, failures = [], []
    for case in cases_of(samples):
        heap, pinned, first, last = (samples[f"{case}/{name}"] for name in
                                     ("heap", "pinned", "first descriptors", "descriptors"))
        rows.append([case, *(spread(samples[f"{case}/{name}"]) for name in (*KINDS, "first heap")),
                     f"{first[0]:,.0f} and {last[0]:,.0f}"])
        if not case.startswith("datagram"):
            continue
        if any(round(a + b) >= DATAGRAM_BYTES_LIMIT for a, b in zip(heap, pinned)):
            failures.append(f"{case}: a peer takes {DATAGRAM_BYTES_LIMIT} bytes or more")
        if first != last:
            failures.append(f"{case}: the descriptors grow with the peers")
    return Report([], [table(["Bytes per idle peer", *map(str.capitalize, KINDS),
                              "Heap with one peer", "Descriptors with one peer and with all"],
                             rows)], failures)


SUITE = Suite("Idle peers of a transport", PROGRAMS, measure, report, by_default=False,
              settings={"peers": 10000, "datagram-only": False})
LAB_SUITE = Suite("Idle peers of emulated RoCE", PROGRAMS, measure_lab, report, by_default=False,
                  settings={"peers": 500})
