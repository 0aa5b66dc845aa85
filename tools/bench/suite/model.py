"""What a suite is.

Each `suite_NAME.py` defines the suite NAME as `SUITE`. It may also define `LAB_SUITE`, a variant
that runs in the lab and is called NAME_lab.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hosts import Pair
from stats import Samples, Spread
from targets import Target

ROOT = Path(__file__).resolve().parents[3]
DTS_TARGET = "//tools/cli:dts"
DTS = "bazel-bin/tools/cli/dts"

# The options that only some suites take. One whose default is False is a flag.
SETTINGS = {
    "seconds": "the length of each run",
    "mbit": "the rate of a fast link",
    "kib": "the size of an operation",
    "chunk-kib": "the chunk_size to compare with the default",
    "depth": "writes in flight",
    "peers": "how many idle peers",
    "datagram-only": "leave TCP out",
    "one-way": "leave the way back unimpaired",
    "realtime": "run at real-time priority, which needs root and starves other work",
}


@dataclass(frozen=True)
class Options:
    rounds: int | None = None  # None leaves the number to the suite.
    pair: Pair | None = None  # Two hosts to measure between, instead of this one or the lab.
    settings: Mapping[str, int] = field(default_factory=dict)  # A value for each of the suite's.


@dataclass(frozen=True)
class Verdict:
    """One result for a target. A target may have several, and is met only if all of them are."""

    target: Target
    measured: str
    met: bool


@dataclass(frozen=True)
class Plot:
    """Groups of bars with their quartiles. Each series has one value per group."""

    name: str
    title: str
    unit: str
    groups: Sequence[str]
    series: Mapping[str, Sequence[Spread]]
    goal: float | None = None  # Drawn as a line.


@dataclass(frozen=True)
class Report:
    verdicts: Sequence[Verdict]
    blocks: Sequence[str | Plot]  # Markdown paragraphs, tables and plots, in order.
    failures: Sequence[str] = ()  # Broken limits. Unlike a missed target, they fail the command.


@dataclass(frozen=True)
class Suite:
    title: str
    programs: Sequence[str]  # Bazel targets, built before `measure`.
    measure: Callable[[Options], Samples]  # Runs in ROOT.
    report: Callable[[Samples], Report]  # Depends on the samples alone.
    by_default: bool = True
    between_hosts: bool = False  # Whether `measure` uses `Options.pair`.
    # Its own options, with their defaults. Each is a key of SETTINGS.
    settings: Mapping[str, int] = field(default_factory=dict)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)
