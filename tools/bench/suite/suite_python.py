"""A batch of pages from Python, beside the same from C++."""

import contextlib
from functools import partial

import sockets
from hosts import Job
from model import Options, Report, Suite, Verdict, table
from namespaces import private_loopback
from stats import Samples, alternate, figure, ratio, spread
from targets import Target

WAYS = {"batch": "C++", "pages": "`submit_page_writes`",
        "reused": "`submit`, of operations made before", "fresh": "`submit`, and making them"}


def nanoseconds(client: Job, way: str) -> float:
    return sockets.ask(client, way)[1]


def measure(options: Options) -> Samples:
    with private_loopback() as shell, contextlib.ExitStack() as stack:
        sockets.share_key(shell)
        config = sockets.write_config(shell, "batch", *sockets.LOOPBACK)
        shell.script(f"""export DTS_CONFIG={config} DTS_LOG=off PYTHONPATH=$scratch
            cp -r frontends/python/dts bazel-bin/frontends/python/dts "$scratch" """)
        load = f"{sockets.DIRECTORY}/batch_load"
        port = sockets.port_of(stack.enter_context(shell.start(load, "serve", "127.0.0.1", 0, 32)))
        native = stack.enter_context(shell.start(load, "dial", "127.0.0.1", port, 32))
        python = stack.enter_context(shell.start(
            "/usr/bin/python3", "-B", "tools/bench/sockets/page_load.py", f"127.0.0.1:{port}"))
        ways = {way: partial(nanoseconds, native if way == "batch" else python, way)
                for way in WAYS}
        alternate(3, {"warm-up": ways})
        samples = alternate(options.rounds or 101, {"pages": ways})
    return samples


def report(samples: Samples) -> Report:
    shares = {way: ratio(samples["pages/batch"], samples[f"pages/{way}"]) for way in WAYS}
    share = shares["pages"].median
    return Report([Verdict(Target.PYTHON_BATCH, figure(share), share >= 0.9)], [
        table(["2,048 writes of 16 KiB", "ms", "Speed / C++"],
              [[words, spread(samples[f"pages/{way}"], 1e-6), shares[way]]
               for way, words in WAYS.items()])])


SUITE = Suite("A batch from Python", [*sockets.PROGRAMS, "//frontends/python"], measure, report)
