"""Runs a built MPICH test suite over dts, and each test that fails over libfabric's tcp provider.

    mpich_suite.py DIRECTORY HOST,HOST LAUNCHER...

tests/full/mpich_suite.sh calls it on its two hosts. Ranks alternate between them.
"""
import collections
import itertools
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

LIMIT_S = 30
# A test that passes over tcp gets this long, so that no verdict depends on speed.
PATIENT_LIMIT_S = 300
RACE_TRIES_MAX = 20
OVER_DTS = ["DTS_LOG=info", os.environ["DTS"], "run", "--config", os.environ["DTS_CONFIG"],
            "--"]
OVER_TCP = ["OMPI_MCA_pml=cm", "OMPI_MCA_mtl=ofi", "OMPI_MCA_osc=^ucx",
            "OMPI_MCA_mtl_ofi_provider_include=tcp;ofi_rxm,tcp", "MPIR_CVAR_CH4_NETMOD=ofi",
            "FI_PROVIDER=tcp,ofi_rxm", "FI_TCP_IFACE=eth0"]


@dataclass(frozen=True)
class Test:
    program: str
    ranks: int
    arguments: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join((self.program, str(self.ranks), *self.arguments))


def read_lists(suite: Path) -> Iterator[Test]:
    """Each program once. The lists repeat many with other datatypes, sizes and MPICH's settings."""
    seen = set()
    for directory, name in itertools.product(("pt2pt", "coll", "rma"), ("", ".dtp")):
        for line in (suite / directory / f"testlist{name}").read_text().splitlines():
            words = line.partition("#")[0].split()
            if len(words) < 2 or re.search(r"\b(xfail|strict)=", line):
                continue
            program = f"{directory}/{words[0]}"
            if program not in seen:
                seen.add(program)
                yield Test(program, int(words[1]),
                           tuple(word[4:] for word in words if word.startswith("arg=")))


def btl_variables(suite: Path, test: Test, wrapper: list[str]) -> list[str]:
    """Rules out Open MPI's own TCP, so that nothing but libfabric can cross between the hosts."""
    # Only version 5's one-sided calls need a btl, and btl/ofi sleeps for a second as it closes.
    if suite.name != "openmpi5" or not test.program.startswith("rma/"):
        return ["OMPI_MCA_btl=^tcp,openib,uct,ofi"]
    # btl/ofi refuses libfabric's tcp provider, whose users therefore get Open MPI's own TCP.
    if wrapper is OVER_TCP:
        return ["OMPI_MCA_btl=self,sm,tcp", "OMPI_MCA_btl_tcp_if_include=eth0"]
    return ["OMPI_MCA_btl=^tcp,openib,uct"]


def run_once(suite: Path, test: Test, wrapper: list[str], limit_s: int) -> tuple[bool, str]:
    hosts = itertools.islice(itertools.cycle(sys.argv[2].split(",")), test.ranks)
    launcher = sys.argv[3:] + ([] if "-launcher" in sys.argv else ["--map-by", "node"])
    variables = ["env", *btl_variables(suite, test, wrapper)]
    # A process that outlives its launcher ends with the PID namespace. Each rank's libfabric would
    # read all of /proc/kallsyms, in search of support for GPUs.
    ended = subprocess.run(
        ["timeout", "-s", "KILL", str(limit_s), "unshare", "--pid", "--kill-child", "--mount-proc",
         "sh", "-c", 'mount --bind /dev/null /proc/kallsyms && "$@"', "-", *launcher,
         "--host", ",".join(hosts), "-np", str(test.ranks), *variables, *wrapper,
         str(suite / test.program), *test.arguments],
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        errors="replace")
    output = ended.stdout + f"\nstatus {ended.returncode}"
    return ended.returncode == 0 and "no errors" in output.lower(), output


def run(suite: Path, test: Test, wrapper: list[str], limit_s: int) -> tuple[bool, str]:
    """Open MPI 5 counts a peer's attached regions before it locks their table, and so can miss one
    while the peer attaches another. That happens over its own TCP too, so such a run is repeated.
    """
    can_race = suite.name == "openmpi5" and test.program.startswith("rma/linked_list")
    for _ in range(RACE_TRIES_MAX):
        passed, output = run_once(suite, test, wrapper, limit_s)
        if not (can_race and "MPI_ERR_RMA_RANGE" in output):
            break
    return passed, output


def main() -> int:
    suite = Path(sys.argv[1])
    counts: collections.Counter[str] = collections.Counter()
    for test in read_lists(suite):
        if not re.search(os.environ.get("ONLY", ""), test.program):
            continue
        if not (suite / test.program).exists():
            counts["need a newer MPI"] += 1
            continue
        # Open MPI 5 takes a remote lock for each of their millions of accumulates, over tcp too.
        if suite.name == "openmpi5" and test.program.startswith("rma/atomic_get_"):
            counts["left out for their length"] += 1
            continue
        began = time.monotonic()
        passed, output = run(suite, test, OVER_DTS, LIMIT_S)
        was_slow = time.monotonic() - began >= LIMIT_S
        if not passed and not run(suite, test, OVER_TCP, LIMIT_S)[0]:
            print(f"{test} {'times out' if was_slow else 'fails'}, and fails over tcp", flush=True)
            counts["time out, and fail over tcp" if was_slow else "fail over tcp too"] += 1
            continue
        if not passed and was_slow:
            passed, output = run(suite, test, OVER_DTS, PATIENT_LIMIT_S)
        counts["passed" if passed else "failed"] += 1
        counts["of them had dts connections"] += passed and "connected" in output
        if not passed:
            print(f"{test} fails over dts alone:", *output.splitlines()[-15:], sep="\n", flush=True)
    print(f"{suite.name}:", ", ".join(f"{count} {what}" for what, count in counts.items()))
    # Some tests have one rank, or never talk across hosts. If many fail over both, the set-up is
    # broken or the host is too busy, and the run proves nothing.
    return (counts["failed"] != 0 or counts["of them had dts connections"] <= counts["passed"] * 0.8
            or counts["fail over tcp too"] > counts["passed"] / 10
            or counts["time out, and fail over tcp"] > counts["passed"] / 40)


if __name__ == "__main__":
    sys.exit(main())
