"""Runs the loads of tools/bench/counts under callgrind, and reads what each operation costs."""

import os
import re
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from hosts import TIMEOUT_S, Failure

PROGRAM = "tools/bench/counts/loads"
# The entry points of libc, which operator new and std::mutex reach too.
CALLS = {
    "allocations": re.compile(r"(malloc|calloc|realloc|aligned_alloc|(posix_)?memalign)(@.*)?"),
    "locks": re.compile(r"_*pthread_(mutex|rwlock|spin)_\w*(?<!un)lock(@.*)?"),
    "clock reads": re.compile(r"clock_gettime"),
}
DRILLS = {"deny": "`drills: deny`", "allow": "`drills: allow`",
          "drilled": "After a drill has ended"}
HIDDEN_COSTS = ("allocations", "locks", "system calls")


@dataclass
class Profile:
    """Per operation."""

    totals: dict[str, float] = field(default_factory=dict)  # Instructions, system calls and CALLS.
    functions: dict[str, float] = field(default_factory=dict)  # The instructions of each itself.


def read(dump: str, trace: str, operations: int) -> Profile:
    totals: Counter[str] = Counter()
    functions: Counter[str] = Counter()
    function = callee = ""
    lines = iter(dump.splitlines())
    for line in lines:
        key, _, value = line.partition("=")
        if key == "fn":
            function = short_name(value)
        elif key == "cfn":
            callee = value
        elif key == "calls":
            next(lines)  # What the callee costs.
            for name, pattern in CALLS.items():
                totals[name] += int(value.split()[0]) if pattern.fullmatch(callee) else 0
        elif line[:1].isdigit():
            functions[function] += sum(map(int, line.split()[1:]))
    # Callgrind's own count sometimes gives one thread the call of another.
    totals["system calls"] = len(re.findall(r"SYSCALL\[\d+,1\]\(\d+\) (?!\.\.\.)", trace))
    totals["instructions"] = functions.total()
    return Profile({name: totals[name] / operations
                    for name in ("instructions", "system calls", *CALLS)},
                   {name: count / operations for name, count in functions.most_common() if count})


def run(program: Path, drills: str = "deny", counters: bool = True,
        keep: Path | None = None) -> dict[str, Profile]:
    """Returns profiles by names such as "dts write 16". Leaves callgrind's files in `keep`."""
    with tempfile.TemporaryDirectory() as scratch:
        # With no usable run directory a worker has no stats file and no control socket.
        environment = {"DTS_LOG": "warn" if counters else "off",
                       "DTS_RUN_DIR": f"{scratch}/run" if counters else "/dev/null"}
        ended = subprocess.run(
            ["valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no",
             "--toggle-collect=*provider*uncounted_*", "--trace-syscalls=yes",
             "--separate-threads=yes", "--compress-strings=no", "--compress-pos=no",
             f"--callgrind-out-file={scratch}/dump", f"--log-file={scratch}/log",
             str(program), drills],
            env=os.environ | environment, capture_output=True, text=True, timeout=TIMEOUT_S)
        if ended.returncode != 0:
            raise Failure(f"{program} failed with status {ended.returncode}: {ended.stderr}")
        log = Path(scratch, "log").read_text(errors="replace")
        profiles = {}
        for file in Path(scratch).glob("dump.*-01"):  # The first thread's.
            dump = file.read_text()
            if found := re.search(r"Client Request: (.*) (\d+)$", dump, re.MULTILINE):
                trace = log.partition(f"begin {found[1]} ")[2].partition("** end\n")[0]
                profiles[found[1]] = read(dump, trace, int(found[2]))
                if keep:
                    keep.mkdir(parents=True, exist_ok=True)
                    (keep / found[1].replace(" ", "-")).write_text(dump)
    canary = profiles["canary write 1"].totals
    if any(canary[name] != 1 for name in HIDDEN_COSTS):
        raise Failure(f"the canary makes one of each, but callgrind saw {canary}")
    return profiles


def watching_costs(program: Path) -> dict[str, dict[str, float]]:
    """For each of DRILLS and each load, what the counters and the idle fault injector add."""
    with ThreadPoolExecutor(2) as pool:
        unwatched = pool.submit(run, program, counters=False)
        watched = list(pool.map(lambda drills: run(program, drills), DRILLS))
    return {drills: {load: profiles[load].totals["instructions"] - base.totals["instructions"]
                     for load, base in unwatched.result().items() if load.startswith("dts ")}
            for drills, profiles in zip(DRILLS, watched)}


def short_name(function: str) -> str:
    """Without namespaces, template arguments and parameters."""
    name = function.replace("(anonymous namespace)::", "")
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)", "", name)) != name:
        name = shorter
    name = re.sub(r" const| \[clone.*|'\d+$|@.*", "", name)
    return "::".join(name.rpartition(" ")[2].split("::")[-2:])
