"""The CPU time that the shim adds to operations that it leaves to the kernel."""

import contextlib
import os
import re
from functools import partial
from pathlib import Path

import sockets
from hosts import Job, Shell, wait_until
from model import Options, Report, Suite, table
from namespaces import private_loopback
from sockets import SHIM, ask
from stats import Samples, add, figure, ratio, rotated, spread

# Each case's label, and its operations in a round, which then takes one to three milliseconds.
CASES = {"pipe": ("Write and read 64 B on a pipe", 1000),
         "read": ("TCP round trip, blocking", 100),
         "poll": ("The same with `poll`", 100),
         "epoll": ("The same with `epoll`", 100),
         "connect": ("A short connection, both ends", 25),
         "start": ("Start and end of `/bin/true`", 2)}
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
    elif case == "start":  # Only the processes that it starts have the shim.
        arguments, environment = environment, []
    job = stack.enter_context(shell.start(*pinned, "env", *environment, *wrapper,
                                          f"{sockets.DIRECTORY}/unborrowed", case, *arguments))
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


def has_given_up(shell: Shell, job: Job) -> bool:
    return any(row["reason"].startswith("the peer did not answer")
               for row in sockets.stat(shell, job)["plain"])


def measure(options: Options) -> Samples:
    samples: Samples = {}
    with private_loopback() as shell, contextlib.ExitStack() as stack:
        sockets.share_key(shell)
        sockets.write_config(shell, "shim", *sockets.LOOPBACK)
        jobs = {(case, name, copy): start(stack, shell, case, name)
                for copy in range(COPIES) for case in CASES for name in PRELOADS}
        for case in CASES:
            if case != "start":
                add(samples, f"{case}/instructions",
                    instructions(shell, case, "shim") - instructions(shell, case, "plain"))
        for (case, name, _), job in jobs.items():
            if case in ROUND_TRIPS and name == "shim":
                wait_until(partial(has_given_up, shell, job),
                           "the shim is still asking whether a peer has dts", step_s=0.5)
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
    return Report([], [table(["Operation", "Without the shim, µs", "Added, µs", "Shim, % more",
                              "Control, % more", "Added instructions"], rows)])


SUITE = Suite("The shim's cost where it borrows nothing", sockets.PROGRAMS, measure, report,
              by_default=False, settings={"realtime": False})
