"""Makes a measurement between the lab's two guests. As a program, it is guest a's part."""

import contextlib
import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from hosts import Failure, Host, Pair, Shell
from stats import Samples

ROCE_PATHS = """paths:
  - {name: fast, transport: roce, interface: eth0}
  - {name: spare, transport: tcp, interface: eth1}
first_path_wait: 10s
connect_timeout: 30s
"""
# An option for in_lab. guest.sh otherwise lowers the programs' priority, for those that poll.
NORMAL_PRIORITY = ("--env", "NICE=0")


def in_lab(measure: Callable[..., Samples], rounds: int, *numbers: int,
           options: Sequence[object] = ()) -> Samples:
    """Calls measure(pair, rounds, *numbers) on guest a. `options` are for tools/lab/run.

    `measure` must be at the top level of its module, where the guest looks it up.
    """
    job = " ".join(map(str, (measure.__module__, measure.__name__, rounds, *numbers)))
    with tempfile.TemporaryDirectory() as out:
        lab = subprocess.run(["tools/lab/run", "--links", "3", "--out", out,
                              "--limit", str(300 + 120 * rounds), "--env", f"JOB={job}",
                              *map(str, options), "tools/bench/suite/guest.sh"], stdout=sys.stderr)
        if lab.returncode != 0:
            raise Failure(f"the lab ended with status {lab.returncode}")
        samples: Samples = json.loads(next(Path(out).rglob("samples.json")).read_text())
    return samples


def lead(module: str, function: str, *numbers: str) -> None:
    env = os.environ
    with (contextlib.closing(Shell("guest a")) as a,
          contextlib.closing(Shell("guest b", ["busybox", "nc", env["PEER2"], "7000"])) as b):
        pair = Pair(Host(a, env["SELF0"], env["SELF1"], "bazel-bin"),
                    Host(b, env["PEER0"], env["PEER1"], "bazel-bin"))
        samples = getattr(importlib.import_module(module), function)(pair, *map(int, numbers))
    Path(env["OUT"], "samples.json").write_text(json.dumps(samples))


if __name__ == "__main__":
    try:
        lead(*sys.argv[1:])
    except Failure as failure:
        sys.exit(str(failure))
