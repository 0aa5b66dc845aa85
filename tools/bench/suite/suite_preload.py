"""A socket program under the shim, beside kernel TCP and librspreload."""

import contextlib
import re
import time
from functools import partial
from pathlib import Path

import sockets
from echo import (CONTENDERS, KERNEL, RSOCKETS, SHIMMED, SLEEPING, compare, connect,
                  connect_over_roce)
from hosts import Host, Job, Pair, Shell, wait_until
from lab import NORMAL_PRIORITY, in_lab
from model import DTS, Options, Report, Suite, Verdict, table
from namespaces import private_loopback
from sockets import ask
from stats import Samples, alternate, figure, ratio, spread
from targets import Target

IDLE_SOCKETS = 10_000
SPARE_DESCRIPTORS = 256


def kib(file: str, *fields: str) -> int:
    text = Path(file).read_text()
    return sum(int(re.findall(rf"^{field}:\s*(\d+)", text, re.MULTILINE)[0]) for field in fields)


def start_idle_pair(stack: contextlib.ExitStack, shell: Shell, name: str) -> tuple[Job, Job]:
    """Returns the server and the client, which has made its first connection."""
    config = sockets.write_config(shell, "idle", *sockets.LOOPBACK)

    def start(role: str, port: str) -> Job:
        return stack.enter_context(shell.start(
            "env", f"DTS_CONFIG={config}", "DTS_LOG=off", f"LD_PRELOAD={CONTENDERS[name].preload}",
            f"{sockets.DIRECTORY}/idle_sockets", role, "127.0.0.1", port))

    server = start("serve", "0")
    client = start("dial", sockets.port_of(server))
    ask(client, "1")
    return server, client


def measure_memory(shell: Shell, name: str) -> Samples:
    """Both ends are on this host, so each has half of the kernel's growth."""
    count = min(IDLE_SOCKETS, (int(shell.script("ulimit -n")) - SPARE_DESCRIPTORS) // 2)
    with contextlib.ExitStack() as stack:
        jobs = start_idle_pair(stack, shell, name)

        def footprint(sockets_each: int) -> tuple[list[int], int]:
            resident = []
            for job in jobs:
                pids = [job.pid]
                if name != KERNEL:
                    wait_until(partial(has_protected, shell, job, sockets_each),
                               "some sockets are not protected", step_s=0.5)
                    pids.append(sockets.stat(shell, job)["processes"][0]["pid"])
                resident.append(sum(kib(f"/proc/{pid}/status", "RssAnon", "RssShmem")
                                    for pid in pids))
            return resident, kib("/proc/meminfo", "Slab", "VmallocUsed")

        before = footprint(1)
        ask(jobs[1], str(count))
        after = footprint(count + 1)
    return {"idle/count": [count],
            f"resident/{name}": [max(b - a for a, b in zip(before[0], after[0])) / count],
            f"kernel/{name}": [(after[1] - before[1]) / 2 / count]}


def has_protected(shell: Shell, job: Job, count: int) -> bool:
    return [row["protected"] for row in sockets.stat(shell, job)["connections"]] == [True] * count


def measure_setup(shell: Shell, rounds: int) -> Samples:
    def connect_ns(client: Job) -> float:
        return ask(client, "20")[1]

    def start_ns(wrapper: str) -> float:
        began = time.monotonic_ns()
        shell.script(f"{wrapper} /bin/true")
        return time.monotonic_ns() - began

    with contextlib.ExitStack() as stack:
        clients = {name: start_idle_pair(stack, shell, name)[1] for name in (SHIMMED, KERNEL)}
        wrapper = f"{DTS} run --config {shell.scratch}/idle.yaml --"
        samples = alternate(rounds, {
            "connect": {name: partial(connect_ns, client) for name, client in clients.items()},
            "start": {SHIMMED: partial(start_ns, wrapper), KERNEL: partial(start_ns, "")}})
    return samples


def measure(options: Options) -> Samples:
    rounds = options.rounds or 41
    with private_loopback() as shell:
        sockets.share_key(shell)
        # The shim's turn is first, since slab that an earlier one had freed would hide its growth.
        samples = measure_memory(shell, SHIMMED)
        host = Host(shell, "127.0.0.1", "127.0.0.2", "bazel-bin")
        with contextlib.ExitStack() as stack:
            clients = {name: connect(stack, Pair(host, host), sockets.LOOPBACK, name)
                       for name in (SHIMMED, SLEEPING, KERNEL)}
            samples |= compare(shell, clients, rounds, trips=50, stream=50)
        return samples | measure_setup(shell, rounds) | measure_memory(shell, KERNEL)


def measure_in_guest(pair: Pair, rounds: int) -> Samples:
    shell = pair.client.shell
    sockets.share_key(shell, pair.server.shell)
    with contextlib.ExitStack() as stack:
        clients = connect_over_roce(stack, pair, (SHIMMED, KERNEL, RSOCKETS))
        samples = compare(shell, clients, rounds, trips=250, stream=400)
    return samples


def measure_lab(options: Options) -> Samples:
    return in_lab(measure_in_guest, options.rounds or 15, options=NORMAL_PRIORITY)


def speed_table(samples: Samples, peer: str) -> str:
    return table(["", "64 B round trip, µs", f"/ {peer}", "64 KiB stream, MB/s", f"/ {peer}"], [
        [name, *(cell for case, scale in (("trips", 1e-3), ("stream", 1e-6)) for cell in (
            spread(samples[f"{case}/{name}"], scale),
            ratio(samples[f"{case}/{name}"], samples[f"{case}/{peer}"]) if name != peer else ""))]
        for name in CONTENDERS if f"trips/{name}" in samples])


def ratios(samples: Samples, peer: str) -> list[float]:
    return [ratio(samples[f"{case}/{SHIMMED}"], samples[f"{case}/{peer}"]).median
            for case in ("trips", "stream")]


def report(samples: Samples) -> Report:
    trips, stream = ratios(samples, KERNEL)
    resident, kernel = (samples[f"{kind}/{SHIMMED}"][0] for kind in ("resident", "kernel"))
    count = f"{samples['idle/count'][0]:,.0f}"
    return Report([
        Verdict(Target.SHIM_TCP_LATENCY, figure(trips), trips <= 2),
        Verdict(Target.SHIM_TCP_STREAM, figure(stream), stream >= 0.7),
        Verdict(Target.SHIM_MEMORY, f"{resident + kernel:.1f} KiB, kernel included, among {count}",
                resident + kernel <= 16),
    ], [
        speed_table(samples, KERNEL),
        "A new connection is timed from `connect` to the echo of its first byte. Memory is the "
        f"growth for each of {count} idle sockets: *resident* is that of the larger end's program "
        "and helper, and *kernel* is half of the host's slab and vmalloc.",
        table(["", "New connection, µs", "Running `/bin/true`, ms", "Resident, KiB", "Kernel, KiB"],
              [[name, spread(samples[f"connect/{name}"], 1e-3),
                spread(samples[f"start/{name}"], 1e-6),
                *(f"{samples[f'{kind}/{name}'][0]:.1f}" for kind in ("resident", "kernel"))]
               for name in (SHIMMED, KERNEL)])])


def report_lab(samples: Samples) -> Report:
    trips, stream = ratios(samples, RSOCKETS)
    return Report([Verdict(Target.SHIM_ROCE_LATENCY, f"{figure(trips)} (emulated)", trips <= 1.1),
                   Verdict(Target.SHIM_ROCE_STREAM, f"{figure(stream)} (emulated)", stream >= 2)],
                  [speed_table(samples, RSOCKETS)])


SUITE = Suite("The socket shim over loopback", sockets.PROGRAMS, measure, report,
              by_default=False, settings={"realtime": False})
LAB_SUITE = Suite("The socket shim over emulated RoCE", sockets.PROGRAMS, measure_lab, report_lab,
                  by_default=False)
