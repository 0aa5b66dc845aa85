"""Runs the echo programs of tools/bench/sockets side by side, with and without dts."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import sockets
from hosts import Failure, Host, Job, Pair, Shell, wait_until
from sockets import SHIM, ask
from stats import Samples, alternate

LAB = ("192.0.2.0/24", "{name: fast, transport: roce, interface: eth0}, "
                       "{name: spare, transport: tcp, interface: eth1}")


@dataclass(frozen=True)
class Contender:
    program: str = "socket_echo"
    arguments: tuple[str, ...] = ()
    preload: str = ""
    spin: str = ""  # The default.


BASE, INTO = "Blocking API", "Blocking API, `receive_into`"
SHIMMED, SLEEPING = "Shim", "Shim, `spin: 0`"
KERNEL, RSOCKETS = "Kernel TCP", "librspreload"
CONTENDERS = {
    BASE: Contender("blocking_echo"),
    INTO: Contender("blocking_echo", ("into",)),
    SHIMMED: Contender(preload=str(SHIM)),
    SLEEPING: Contender(preload=str(SHIM), spin="0s"),
    KERNEL: Contender(),
    RSOCKETS: Contender(preload="/usr/lib/x86_64-linux-gnu/rsocket/librspreload.so"),
}


def is_on_first_path(shell: Shell, name: str, client: Job) -> bool:
    if name in (KERNEL, RSOCKETS):
        return True
    rows = sockets.stat(shell, client)
    return [process["totals"]["opened"] for process in rows["processes"]] == [1] and any(
        (row.get("descriptor") is not None or not CONTENDERS[name].preload)
        and row["path"] == "fast" and row["protected"] and row["switches"] == 0
        for row in rows["connections"])


def connect(stack: contextlib.ExitStack, pair: Pair, network: tuple[str, str], name: str) -> Job:
    """Starts a contender's server and client, warms them up, and returns the client."""
    own = CONTENDERS[name]

    def start(host: Host, log: str, role: str, port: str) -> Job:
        config = sockets.write_config(host.shell, str(list(CONTENDERS).index(name)), *network,
                                      own.spin)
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


def connect_over_roce(stack: contextlib.ExitStack, pair: Pair,
                      names: Iterable[str]) -> dict[str, Job]:
    """For the lab's guests."""
    def roce_packets() -> int:
        return int(pair.client.shell.run(
            "cat", "/sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts"))

    clients = {name: connect(stack, pair, LAB, name) for name in names}
    for name, client in clients.items():  # Both preloads fall back to the kernel silently.
        before = roce_packets()
        trips, _ = ask(client, "trips 400")
        if name != KERNEL and roce_packets() - before < trips:
            raise Failure(f"{name} does not use RoCE")
    return clients
