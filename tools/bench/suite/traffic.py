"""Runs `dts serve` and `dts bench` in this machine's namespaces, and reads a load's progress."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hosts import Failure, Job, Shell, wait_until
from model import DTS
from namespaces import records


def dts_command(shell: Shell, name: str, config: str) -> list[str]:
    return ["env", f"DTS_RUN_DIR={shell.scratch}/run", DTS,
            "--config", shell.write(f"{name}.yaml", config)]


@contextlib.contextmanager
def serve(shell: Shell, config: str, port: int) -> Iterator[Job]:
    # Nobody reads the job's output, so a log would fill the pipe.
    with shell.start("env", "DTS_LOG=off", *dts_command(shell, f"serve{port}", config), "serve",
                     "--listen", f":{port}") as job:
        job.expect("listening on")
        yield job


@dataclass(frozen=True)
class Traffic:
    """A `dts bench` that runs until it is stopped."""

    job: Job
    log: Path

    def progress(self) -> tuple[int, int]:
        """The milliseconds and operations of the newest progress line; zeros before the first."""
        if not Path(f"/proc/{self.job.pid}").exists():
            raise Failure(f"the load has ended: {self.job.finish()}")
        lines = re.findall(r"progress: elapsed_ms=(\d+) ops=(\d+) ", self.log.read_text())
        return (int(lines[-1][0]), int(lines[-1][1])) if lines else (0, 0)

    def stop(self) -> dict[str, Any]:
        """Waits for the operations in flight, and returns the load's JSON. Fails if it failed."""
        return records(self.job.finish(terminate=True))[0]


@contextlib.contextmanager
def load(shell: Shell, config: str, address: str, port: int, *options: object) -> Iterator[Traffic]:
    """Keeps sixteen operations in flight. The block starts once the load has made progress."""
    log = Path(shell.write(f"load{port}.log", ""))
    with shell.start("sh", "-c", 'exec "$@" 2>"$0"', log,
                     *dts_command(shell, f"load{port}", config), "bench", f"{address}:{port}",
                     "--depth", 16, "--duration", "24h", "--json", "--progress", *options) as job:
        traffic = Traffic(job, log)
        try:
            wait_until(lambda: any(traffic.progress()), "the load did not start")
            yield traffic
        except Failure as failure:
            said = [line for line in log.read_text().splitlines() if "progress:" not in line]
            raise Failure("\n".join([str(failure), *said[-20:]])) from None
