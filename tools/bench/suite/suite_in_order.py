"""The datagram engine's instructions when packets arrive in order."""

from pathlib import Path

import callgrind
from hosts import Shell
from model import Options, Report, Suite, table
from namespaces import private_loopback
from stats import Samples, size_name

VERBS = ("put", "get", "send")
SIZES = (65536, 4096, 64)
# The most instructions per KiB that a load, such as "put 65536", may take.
CEILINGS: dict[str, float] = {"put 65536": 357, "get 65536": 387, "send 65536": 394}


def count(shell: Shell, verb: str, size: int) -> float:
    """The program itself fails if the bytes differ, or if a packet was sent twice."""
    dump = f"{shell.scratch}/dump"
    moved = shell.run("valgrind", "--quiet", "--tool=callgrind", "--compress-strings=no",
                      "--compress-pos=no", f"--callgrind-out-file={dump}",
                      "bazel-bin/tools/bench/in_order_load", verb, size, limit_s=600)
    profile = callgrind.read(Path(f"{dump}.1").read_text(), "", int(moved.split()[-1]) // 1024)
    # The C library chooses its memcpy by the processor, so those counts do not repeat elsewhere.
    return sum(cost for name, cost in profile.functions.items() if not name.startswith("__mem"))


def measure(options: Options) -> Samples:
    """Counts repeat, so one round is enough."""
    with private_loopback() as shell:
        return {f"{verb} {size}": [count(shell, verb, size)] for size in SIZES for verb in VERBS}


def report(samples: Samples) -> Report:
    return Report([], [table(
        ["Instructions per KiB", *map(size_name, SIZES)],
        [[verb.capitalize(), *(f"{samples[f'{verb} {size}'][0]:,.1f}" for size in SIZES)]
         for verb in VERBS])],
        [f"{case}: {samples[case][0]:.1f} instructions per KiB, over {ceiling}"
         for case, ceiling in CEILINGS.items() if samples[case][0] > ceiling])


SUITE = Suite("Instructions for datagrams that arrive in order", ["//tools/bench:in_order_load"],
              measure, report, by_default=False)
