"""Instructions, allocations, locks and system calls on a polled RoCE path."""

from pathlib import Path

import callgrind
from model import Options, Report, Suite, Verdict, table
from stats import Samples
from targets import Target

VERBS = {"write": "Write", "read": "Read", "send": "Send and its receive"}
BATCHES = {1: "one at a time", 16: "in batches of 16"}
GOALS = {1: {"write": 400, "send": 800}, 16: {"write": 150, "send": 300}}


def measure(options: Options) -> Samples:
    """Counts repeat, so one round is enough."""
    program = Path("bazel-bin", callgrind.PROGRAM)
    profiles = callgrind.run(program)
    samples = {f"{load}/{name}": [count] for load, profile in profiles.items()
               for name, count in profile.totals.items()}
    for drills, costs in callgrind.watching_costs(program).items():
        samples |= {f"{load}/{drills}": [count] for load, count in costs.items()}
    return samples


def report(samples: Samples) -> Report:
    def count(load: str, verb: str, batch: int, name: str = "instructions") -> float:
        return samples[f"{load} {verb} {batch}/{name}"][0]

    def added(verb: str, batch: int) -> float:
        return count("dts", verb, batch) - count("bare", verb, batch)

    hidden = [max(count("frozen", verb, batch, name) for verb in VERBS for batch in BATCHES)
              for name in callgrind.HIDDEN_COSTS]
    verdicts = [
        *(Verdict(Target.INSTRUCTIONS,
                  " and ".join(f"{added(verb, batch):,.0f}" for verb in GOALS[batch]) + f" {words}",
                  all(added(verb, batch) <= goal for verb, goal in GOALS[batch].items()))
          for batch, words in BATCHES.items()),
        Verdict(Target.HIDDEN_COSTS, ", ".join(f"{each:g}" for each in hidden), not any(hidden))]
    watching = max(count("dts", verb, 1, drills) for verb in VERBS for drills in callgrind.DRILLS)
    return Report(verdicts, [
        "Callgrind counts the user-space instructions of both ends, on the real RoCE path code "
        "with a live TCP standby. A stand-in verbs provider, which is not counted, completes each "
        "request at once. The bare loop posts requests that it built beforehand. A virtual clock "
        "moves 1 µs for each operation and each batch, so the counts include a share of the "
        "timers; a real clock costs more to read. Allocations, locks and system calls are counted "
        "with that clock stopped.",
        table(["64 B, per operation", "dts", "Bare", "Added", "Clock reads"],
              [[f"{VERBS[verb]}, {words}",
                *(f"{each:,.0f}" for each in (count("dts", verb, batch),
                                              count("bare", verb, batch), added(verb, batch))),
                f"{count('dts', verb, batch, 'clock reads'):.2f}"]
               for verb in VERBS for batch, words in BATCHES.items()]),
        f"The counters and the idle fault injector account for at most {watching:z.1f} "
        "instructions of an operation, whether or not drills are allowed."])


SUITE = Suite("Instructions per operation", ["//tools/bench/counts:loads"], measure, report)
