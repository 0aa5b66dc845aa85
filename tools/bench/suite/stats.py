"""Alternating rounds, and the medians and ratios that are taken from them."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

# Everything that a suite measures: for each name, one value per round.
Samples = dict[str, list[float]]


def add(samples: Samples, name: str, value: float) -> None:
    samples.setdefault(name, []).append(value)


def cases_of(samples: Samples) -> list[str]:
    """The first parts of names of the form "CASE/...", in the order of measurement."""
    return list(dict.fromkeys(name.partition("/")[0] for name in samples))


def rotated(names: Sequence[str], round_number: int) -> list[str]:
    first = round_number % len(names)
    return [*names[first:], *names[:first]]


def turns(rounds: int, names: Sequence[str]) -> Iterator[str]:
    """Yields every name once per round. Each round starts with the next name."""
    for number in range(rounds):
        yield from rotated(names, number)


def alternate(rounds: int, cases: Mapping[str, Mapping[str, Callable[[], float]]]) -> Samples:
    """Runs each contender of each case once per round, and files it under "CASE/CONTENDER".

    A case's contenders run back to back, so that drift falls on them alike, and take turns to go
    first. A case's rounds are spread over the whole run.
    """
    samples: Samples = {}
    for number in range(rounds):
        for case, contenders in cases.items():
            for name in rotated(list(contenders), number):
                add(samples, f"{case}/{name}", contenders[name]())
    return samples


def figure(value: float) -> str:
    """Three significant digits, but every whole digit."""
    if value == 0:
        return "0"
    rounded = abs(float(f"{value:.3g}"))
    return f"{value:,.{max(0, 2 - math.floor(math.log10(rounded)))}f}"


def size_name(size: int) -> str:
    for unit, scale in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= scale and size % scale == 0:
            return f"{size // scale} {unit}"
    return f"{size} B"


@dataclass(frozen=True)
class Spread:
    """A median between its quartiles."""

    low: float
    median: float
    high: float

    def __str__(self) -> str:
        if self.low == self.high:
            return figure(self.median)
        return f"{figure(self.median)} ({figure(self.low)} to {figure(self.high)})"


def spread(values: Sequence[float], scale: float = 1) -> Spread:
    scaled = [value * scale for value in values]
    if len(scaled) == 1:
        return Spread(*scaled * 3)
    return Spread(*statistics.quantiles(scaled, n=4, method="inclusive"))


def ratio(own: Sequence[float], peer: Sequence[float]) -> Spread:
    """The spread of own / peer, with each ratio taken within one round."""
    return spread([a / b for a, b in zip(own, peer, strict=True)])
