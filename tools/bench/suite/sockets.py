"""Drives the programs of tools/bench/sockets, which stay connected from round to round."""

import json
import re
import sys
from typing import Any

from hosts import Job, Shell
from model import DTS, DTS_TARGET, ROOT

PROGRAMS = [DTS_TARGET, "//frontends/preload", "//tools/bench/sockets:all"]
DIRECTORY = "bazel-bin/tools/bench/sockets"
SHIM = ROOT / "bazel-bin/frontends/preload/libdts_preload.so"
LOOPBACK = ("127.0.0.0/8", "{name: fast, transport: tcp, address: 127.0.0.1}, "
                           "{name: spare, transport: tcp, address: 127.0.0.2}")


def share_key(first: Shell, *others: Shell) -> None:
    """Makes a key, and puts it where each shell's configs look for it."""
    first.run(DTS, "keygen", f"{first.scratch}/key")
    for shell in others:
        shell.run("chmod", "600", shell.write("key", first.script('cat "$scratch/key"')))


def write_config(shell: Shell, name: str, subnet: str, paths: str, spin: str = "") -> str:
    """The timers are so long that a process that is starved of CPU does not switch."""
    return shell.write(f"{name}.yaml", f"""paths: [{paths}]
key_file: {shell.scratch}/key
detect_floor: 1s
connect_timeout: 30s
first_path_wait: 10s
preload: {{subnets: [{subnet}]{spin and ", spin: " + spin}}}
""")


def port_of(server: Job) -> str:
    return server.expect(" is listening").split()[0]


def ask(client: Job, command: str) -> tuple[int, int]:
    """Returns the two numbers of the answer: a count of operations, and what was measured."""
    line = client.expect(" ", after=command)
    while not (answer := re.fullmatch(r"(\d+) (\d+)", line)):
        print(line, file=sys.stderr)  # A log line or an error.
        line = client.expect(" ")
    return int(answer[1]), int(answer[2])


def stat(shell: Shell, job: Job) -> dict[str, list[dict[str, Any]]]:
    """That job's rows in each table of `dts stat`."""
    tables = json.loads(shell.script(f"{DTS} stat --json 2>/dev/null"))
    return {name: [row for row in rows if job.pid in (row["pid"], row.get("program"))]
            for name, rows in tables.items()}
