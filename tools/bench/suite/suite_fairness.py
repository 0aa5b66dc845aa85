"""What `chunk_size` does to small round trips that share a worker with a bulk flow."""

from hosts import TIMEOUT_S
from model import Options, Report, Suite, table
from namespaces import private_loopback, records
from stats import Samples, add, cases_of, ratio, spread, turns

# Each field of the program's output, with its heading and scale.
FIELDS = {"p50_us": ("64 B p50, µs", 1), "p99_us": ("64 B p99, µs", 1),
          "bulk_bytes_per_s": ("Bulk, MB/s", 1e-6), "round_trips": ("Round trips", 1)}


def measure(options: Options) -> Samples:
    samples: Samples = {}
    seconds, kib = options.settings["seconds"], options.settings["chunk-kib"]
    with private_loopback() as shell:
        configs = {"Default": shell.write("default.yaml", "{}"),
                   f"{kib} KiB": shell.write("other.yaml", f"chunk_size: {kib}KiB")}
        for name in turns(options.rounds or 7, list(configs)):
            output = shell.run("env", f"DTS_CONFIG={configs[name]}",
                               "bazel-bin/tools/bench/two_flows", seconds,
                               options.settings["depth"], limit_s=seconds + TIMEOUT_S)
            for field, value in records(output)[0].items():
                add(samples, f"{name}/{field}", value)
    return samples


def report(samples: Samples) -> Report:
    default, other = cases_of(samples)
    rows = [[name, *(spread(samples[f"{name}/{field}"], scale)
                     for field, (_, scale) in FIELDS.items())] for name in (default, other)]
    rows.append([f"{other} / default", *(
        ratio(samples[f"{other}/{field}"], samples[f"{default}/{field}"]) for field in FIELDS)])
    return Report([], [table(["`chunk_size`", *(title for title, _ in FIELDS.values())], rows)])


SUITE = Suite("Small messages beside a bulk flow", ["//tools/bench:two_flows"], measure, report,
              by_default=False,
              settings={"seconds": 3, "depth": 16, "chunk-kib": 1024, "realtime": False})
