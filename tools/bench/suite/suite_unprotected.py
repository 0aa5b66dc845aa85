"""The CPU time that the shim adds to files, and to sockets outside its subnets."""

import contextlib
import os
import re
from pathlib import Path

import sockets
from hosts import Job, Shell
from model import Options, Report, Suite, Verdict, table
from namespaces import private_loopback
from sockets import SHIM, ask
from stats import Samples, add, figure, ratio, rotated, spread
from targets import Target

# Each case's label, and its operations in a round, which then takes one to three milliseconds.
CASES = {"pipe": ("Write and read 64 B on a pipe", 1000),
         "read": ("TCP round trip, blocking", 100),
         "poll": ("The same with `poll`", 100),
         "epoll": ("The same with `epoll`", 100),
         "connect": ("A short connection, both ends", 25),
         "start": ("A child that runs `/bin/true`", 2)}
ROUND_TRIPS = ("read", "poll", "epoll")
# The control is a second contender without the shim, which shows the noise.
PRELOADS = {"plain": "", "control": "", "shim": str(SHIM)}
COPIES = 5  # Two processes of one program differ a little, so each contender has several.


def start(stack: contextlib.ExitStack, shell: Shell, case: str, name: str, *wrapper: str) -> Job:
    """Starts one process for a case, and warms it up. A round trip's peer never has the shim."""
    pinned = ("taskset", "-c", max(os.sched_getaffinity(0)))
    environment = [f"LD_PRELOAD={PRELOADS[name]}", f"DTS_CONFIG={shell.scratch}/shim.yaml"]
    arguments = []
    if case in ROUND_TRIPS:
        arguments = [sockets.port_of(stack.enter_context(shell.start(
            *pinned, f"{sockets.DIRECTORY}/socket_echo", "serve", "127.0.0.1", 0)))]
    job = stack.enter_context(shell.start(*pinned, "env", *environment, *wrapper,
                                          f"{sockets.DIRECTORY}/unprotected", case, *arguments))
    ask(job, str(CASES[case][1]))
    return job


def instructions(shell: Shell, case: str, name: str) -> float:
    dump = Path(shell.scratch, "dump")
    with contextlib.ExitStack() as stack:
        job = start(stack, shell, case, name, "valgrind", "--quiet", "--tool=callgrind",
                    "--collect-atstart=no", f"--callgrind-out-file={dump}")
        count, _ = ask(job, "2000")
        job.tell("0")
        job.finish()
    return int(re.findall(r"^totals: (\d+)", dump.read_text(), re.MULTILINE)[0]) / count


def measure(options: Options) -> Samples:
    samples: Samples = {}
    with private_loopback() as shell, contextlib.ExitStack() as stack:
        sockets.share_key(shell)
        sockets.write_config(shell, "shim", "192.0.2.0/24", sockets.LOOPBACK[1])
        jobs = {(case, name, copy): start(stack, shell, case, name)
                for copy in range(COPIES) for case in CASES for name in PRELOADS}
        for case in CASES:
            if case != "start":
                add(samples, f"{case}/instructions",
                    instructions(shell, case, "shim") - instructions(shell, case, "plain"))
        for case, (_, count) in CASES.items():
            for number in range(options.rounds or 600):
                for name in rotated(list(PRELOADS), number):
                    _, picoseconds = ask(jobs[case, name, number % COPIES], str(count))
                    add(samples, f"{case}/{name}", picoseconds / 1e6)
    return samples


def report(samples: Samples) -> Report:
    rows = []
    for case, (label, _) in CASES.items():
        plain = samples[f"{case}/plain"]
        time_us = spread(plain).median
        counts = samples.get(f"{case}/instructions")
        rows.append([label, figure(time_us),
                     figure(time_us * (ratio(samples[f"{case}/shim"], plain).median - 1)),
                     *(spread([a / b - 1 for a, b in zip(samples[f"{case}/{name}"], plain)], 100)
                       for name in ("shim", "control")), round(counts[0]) if counts else ""])
    most = max(ratio(samples[f"{case}/shim"], samples[f"{case}/plain"]).median - 1
               for case in CASES if case != "start")
    return Report([Verdict(Target.SHIM_BYSTANDERS, f"At most {most:.1%}", most < 0.03)],
                  [table(["Operation", "Without the shim, µs", "Added, µs", "Shim, % more",
                          "Control, % more", "Added instructions"], rows)])


SUITE = Suite("The shim's cost outside its subnets", sockets.PROGRAMS, measure, report,
              by_default=False, settings={"realtime": False})
