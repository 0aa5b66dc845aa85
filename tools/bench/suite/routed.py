"""What the suites that compare the datagram path with the TCP path share: routers, and goodput."""

import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import traffic
from hosts import Failure, Shell
from namespaces import join, namespace
from stats import Samples, add

CLIENT, SERVER = "192.0.2.1", "198.51.100.1"
CLIENT_GATEWAY, SERVER_GATEWAY = "192.0.2.2", "198.51.100.2"
FRAME_BYTES = 1514
# Each contender's transport and port. The control is a second TCP flow.
CONTENDERS = {"datagram": ("datagram", 7471), "TCP": ("tcp", 7472), "TCP control": ("tcp", 7473)}


def config_of(name: str) -> str:
    return (f"paths: [{{name: only, transport: {CONTENDERS[name][0]}}}]\n"
            "connect_timeout: 20s\nfirst_path_wait: 10s\n")


def sysctl(shell: Shell, *settings: str) -> None:
    shell.run("sysctl", "-qw", *(f"net.ipv4.{setting}" for setting in settings))


def limit_rate(router: Shell, interface: str, kbit: int, queue_bytes: int) -> None:
    """A drop-tail queue. The burst is a millisecond of traffic and a frame."""
    router.run("tc", "qdisc", "replace", "dev", interface, "root", "tbf", "rate", f"{kbit}kbit",
               "burst", kbit // 8 + FRAME_BYTES, "limit", queue_bytes)


def cpu_ticks() -> tuple[int, int]:
    """The idle and the total ticks of all processors together."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:8]]
    return ticks[3] + ticks[4], sum(ticks)


@dataclass(frozen=True)
class Ends:
    """A client, and a server that serves every contender at `address`."""

    client: Shell
    server: Shell
    address: str = SERVER

    def use_controller(self, name: str) -> None:
        """Sets it on the routes, since a namespace's default must be one that the host allows."""
        for shell, gateway in ((self.client, CLIENT_GATEWAY), (self.server, SERVER_GATEWAY)):
            shell.run("ip", "route", "replace", "default", "via", gateway, "congctl", name)

    def goodput(self, names: Sequence[str], warm_up_s: float, seconds: int, verb: str = "write",
                size: int = 64 << 10) -> dict[str, float]:
        """Runs those contenders at once. Returns each one's MB/s, and the machine's "busy" in %."""
        with contextlib.ExitStack() as stack:
            loads = {name: stack.enter_context(traffic.load(
                self.client, config_of(name), self.address, CONTENDERS[name][1],
                "--op", verb, "--size", size)) for name in names}
            time.sleep(warm_up_s)
            starts = {name: load.progress() for name, load in loads.items()}
            idle_before, all_before = cpu_ticks()
            time.sleep(seconds)
            idle_after, all_after = cpu_ticks()
            result = {"busy": 100 - 100 * (idle_after - idle_before) / (all_after - all_before)}
            for name, load in loads.items():
                ms, operations = (end - start for end, start in zip(load.progress(), starts[name]))
                if ms == 0:
                    raise Failure(f"the {name} load has stopped reporting")
                result[name] = operations * size / ms / 1e3
            for name, load in loads.items():
                if (summary := load.stop())["switch_count"] != 0:
                    raise Failure(f"the {name} load lost its link: {summary}")
        return result

    def record(self, samples: Samples, case: str, name: str, seconds: int) -> float:
        """Runs one contender, and adds "CASE/rate" and "CASE/busy". Returns the rate."""
        result = self.goodput([name], 1, seconds)
        add(samples, f"{case}/rate", result[name])
        add(samples, f"{case}/busy", result["busy"])
        return result[name]


@contextlib.contextmanager
def serving() -> Iterator[Ends]:
    """Two namespaces that are not yet joined."""
    with (namespace("client") as client, namespace("server") as server,
          contextlib.ExitStack() as stack):
        for shell in (client, server):  # No run may inherit what TCP learned in the one before.
            sysctl(shell, "tcp_no_metrics_save=1")
        for name, (_, port) in CONTENDERS.items():
            stack.enter_context(traffic.serve(server, config_of(name), port))
        yield Ends(client, server)


@contextlib.contextmanager
def behind(near: Shell, far: Shell) -> Iterator[Ends]:
    """A client on the interface `left` of the router `near`, and a server on `right` of `far`.

    The two may be one router. Queues belong on routers, because a queue on a sending host would see
    whole GSO batches and would hold the sender back. The hosts cut their batches, as a NIC does.
    """
    with serving() as ends:
        join((ends.client, "eth0", CLIENT), (near, "left", CLIENT_GATEWAY))
        join((ends.server, "eth0", SERVER), (far, "right", SERVER_GATEWAY))
        for host, router in ((ends.client, near), (ends.server, far)):
            host.run("ethtool", "-K", "eth0", "tso", "off", "tx-udp-segmentation", "off")
            sysctl(router, "ip_forward=1")
        ends.use_controller("cubic")
        yield ends
        received = json.loads(near.script("ip -s -j link show left"))[0]["stats64"]["rx"]
        if received["bytes"] > FRAME_BYTES * received["packets"]:
            raise Failure("the router was given packets above the MTU")
