"""Counts the switches under a full load with no fault. There must be none."""

import contextlib
import os
import sys
import time
from collections.abc import Sequence

import traffic
from hosts import Failure, Job, Shell
from model import DTS_TARGET, Options, Report, Suite, table
from namespaces import PATHS, SERVER, network
from stats import Samples, add, cases_of

PORT = 7471
PHASES = ("Plain", "A CPU hog on every core", "The ends stopped in turn")


def hog(shell: Shell, seconds: int) -> None:
    with contextlib.ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            stack.enter_context(shell.start("sh", "-c", "while :; do :; done"))
        time.sleep(seconds)


def stop_in_turn(jobs: Sequence[Job], seconds: int) -> None:
    with contextlib.suppress(Failure):  # If a job has ended, the load's result says why.
        for turn in range(seconds // 2):
            for signal in ("STOP", "CONT"):
                jobs[turn % len(jobs)].signal(signal)
                time.sleep(1)


def measure(options: Options) -> Samples:
    if not 12 <= options.settings["seconds"] <= 80000:
        raise Failure("--seconds must be from 12 to 80000")
    third = options.settings["seconds"] // 3
    with (network() as net, traffic.serve(net.server, PATHS, PORT) as server,
          traffic.load(net.client, PATHS, SERVER[0], PORT, "--op", "mixed", "--size", "1M",
                       "--verify") as load):
        time.sleep(third)
        marks = [(0, 0), load.progress()]
        hog(net.client, third)
        marks.append(load.progress())
        stop_in_turn((server, load.job), third)
        result = load.stop()
    marks.append((result["elapsed_ms"], result["ops"]))
    samples: Samples = {}
    for phase, (from_ms, from_ops), (to_ms, to_ops) in zip(PHASES, marks, marks[1:]):
        add(samples, f"{phase}/seconds", (to_ms - from_ms) / 1000)
        add(samples, f"{phase}/operations", to_ops - from_ops)
        add(samples, f"{phase}/switches",
            sum(from_ms < switch["at_ms"] <= to_ms for switch in result["switches"]))
    for switch in result["switches"]:
        print("at {at_ms:.0f} ms: {from} -> {to} ({reason})".format_map(switch), file=sys.stderr)
    return samples | {"All/seconds": [result["elapsed_ms"] / 1000],
                      "All/operations": [result["ops"]], "All/switches": [result["switch_count"]]}


def report(samples: Samples) -> Report:
    return Report([], [table(
        ["Phase", "Seconds", "Verified operations", "Switches"],
        [[phase, *(f"{samples[f'{phase}/{name}'][0]:,.0f}"
                   for name in ("seconds", "operations", "switches"))]
         for phase in cases_of(samples)])],
        ["dts switched with no fault"] if samples["All/switches"][0] else [])


SUITE = Suite("No switch without a fault", [DTS_TARGET], measure, report, by_default=False,
              settings={"seconds": 600})
