"""A socket that the shim has borrowed, beside the blocking API, kernel TCP and librspreload."""

import contextlib
import sys
from dataclasses import dataclass
from functools import partial

import sockets
from hosts import Failure, Host, Job, Pair, Shell, wait_until
from lab import NORMAL_PRIORITY, in_lab
from model import Options, Report, Suite, table
from namespaces import private_loopback
from sockets import SHIM, ask
from stats import Samples, alternate, ratio, spread

LAB = ("192.0.2.0/24", "{name: fast, transport: roce, interface: eth0}, "
                       "{name: spare, transport: tcp, interface: eth1}")


@dataclass(frozen=True)
class Contender:
    program: str = "socket_echo"
    arguments: tuple[str, ...] = ()
    preload: str = ""
    spin: str = "0s"
    config: str = ""


BASE, SPINNING = "Blocking API", "Shim, `spin: 50us`"
KERNEL, RSOCKETS = "Kernel TCP", "librspreload"
CONTENDERS = {
    BASE: Contender("blocking_echo"),
    "Blocking API, eager": Contender("blocking_echo", ("halves",), config="eager_limit: 32KiB"),
    "Shim": Contender(preload=str(SHIM)),
    SPINNING: Contender(preload=str(SHIM), spin="50us"),
    KERNEL: Contender(),
    RSOCKETS: Contender(preload="/usr/lib/x86_64-linux-gnu/rsocket/librspreload.so"),
}


def is_on_first_path(shell: Shell, name: str, client: Job) -> bool:
    if name in (KERNEL, RSOCKETS):
        return True
    rows = sockets.stat(shell, client)
    # A socket that was handed back and borrowed again would have opened a second connection.
    return [process["totals"]["opened"] for process in rows["processes"]] == [1] and any(
        (row.get("descriptor") is not None or not CONTENDERS[name].preload)
        and row["path"] == "fast" and row["protected"] and row["switches"] == 0
        for row in rows["connections"])


def connect(stack: contextlib.ExitStack, pair: Pair, network: tuple[str, str], name: str) -> Job:
    """Starts a contender's server and client, warms them up, and returns the client."""
    own = CONTENDERS[name]

    def start(host: Host, log: str, role: str, port: str) -> Job:
        config = sockets.write_config(host.shell, str(list(CONTENDERS).index(name)), *network,
                                      own.spin, own.config)
        return stack.enter_context(host.shell.start(
            "env", f"DTS_CONFIG={config}", f"DTS_LOG={log}", f"LD_PRELOAD={own.preload}",
            f"{sockets.DIRECTORY}/{own.program}", role, pair.server.address, port, *own.arguments))

    server = start(pair.server, "off", "serve", "0")
    client = start(pair.client, "warn", "dial", sockets.port_of(server))
    shell = pair.client.shell
    wait_until(lambda: ask(client, "trips 300") and is_on_first_path(shell, name, client),
               f"{name} did not reach its first path")
    ask(client, "stream 100")
    return client


def compare(shell: Shell, clients: dict[str, Job], rounds: int, **lengths_ms: int) -> Samples:
    def value(client: Job, command: str) -> float:
        return ask(client, command)[1]

    samples = alternate(rounds, {
        case: {name: partial(value, client, f"{case} {ms}") for name, client in clients.items()}
        for case, ms in lengths_ms.items()})
    for name, client in clients.items():
        if not is_on_first_path(shell, name, client):
            raise Failure(f"{name} left its first path: {sockets.stat(shell, client)}")
    return samples


def system_calls(shell: Shell, client: Job) -> float:
    """Per round trip, in the program's own thread. Unlike a tracer, perf keeps the timing."""
    with shell.start("perf", "stat", "-x,", "-e", "raw_syscalls:sys_enter", "-t", client.pid,
                     "--delay", -1, "--control", "fd:0,1") as perf:
        perf.expect("ack", after="enable")
        trips, _ = ask(client, "trips 500")
        perf.signal("INT")
        return float(perf.expect("sys_enter").partition(",")[0]) / trips


def measure(options: Options) -> Samples:
    with private_loopback() as shell, contextlib.ExitStack() as stack:
        sockets.share_key(shell)
        host = Host(shell, "127.0.0.1", "127.0.0.2", "bazel-bin")
        clients = {name: connect(stack, Pair(host, host), sockets.LOOPBACK, name)
                   for name in CONTENDERS if name != RSOCKETS}
        samples = compare(shell, clients, options.rounds or 41, trips=50, stream=50)
        try:
            samples |= {f"calls/{name}": [system_calls(shell, client)]
                        for name, client in clients.items()}
        except (Failure, ValueError) as failure:
            print(f"bench: perf cannot count system calls here: {failure}", file=sys.stderr)
    return samples


def measure_in_guest(pair: Pair, rounds: int) -> Samples:
    shell = pair.client.shell

    def roce_packets() -> int:
        return int(shell.run("cat", "/sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts"))

    sockets.share_key(shell, pair.server.shell)
    with contextlib.ExitStack() as stack:
        clients = {name: connect(stack, pair, LAB, name) for name in CONTENDERS if name != SPINNING}
        for name, client in clients.items():  # Both preloads fall back to the kernel silently.
            before = roce_packets()
            trips, _ = ask(client, "trips 400")
            if name != KERNEL and roce_packets() - before < trips:
                raise Failure(f"{name} does not use RoCE")
        samples = compare(shell, clients, rounds, trips=250, stream=400)
    return samples


def measure_lab(options: Options) -> Samples:
    return in_lab(measure_in_guest, options.rounds or 15, options=NORMAL_PRIORITY)


def report(samples: Samples) -> Report:
    names = [name for name in CONTENDERS if f"trips/{name}" in samples]
    blocks = [table(
        ["", "64 B round trip, µs", "/ blocking API", "Stream, MB/s", "/ blocking API"],
        [[name, *(cell for case, scale in (("trips", 1e-3), ("stream", 1e-6))
                  for cell in (spread(samples[f"{case}/{name}"], scale),
                               ratio(samples[f"{case}/{name}"], samples[f"{case}/{BASE}"])))]
         for name in names])]
    if f"calls/{BASE}" in samples:
        blocks.append(table(["", "System calls per round trip, in the client's own thread"],
                            [[name, spread(samples[f"calls/{name}"])] for name in names]))
    return Report([], blocks)


SUITE = Suite("A borrowed socket over loopback", sockets.PROGRAMS, measure, report,
              by_default=False, settings={"realtime": False})
LAB_SUITE = Suite("A borrowed socket over emulated RoCE", sockets.PROGRAMS, measure_lab, report,
                  by_default=False)
