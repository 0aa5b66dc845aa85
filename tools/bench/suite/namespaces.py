"""Network namespaces and the links between them. Making them needs root."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hosts import Failure, Job, Shell

CLIENT = ("192.0.2.1", "198.51.100.1")
SERVER = ("192.0.2.2", "198.51.100.2")
PATHS = """
paths:
  - {name: first, transport: tcp, interface: eth0}
  - {name: second, transport: tcp, interface: eth1}
"""
RULES = """table inet fault {
  set dark { type ipv4_addr; }
  chain input { type filter hook input priority 0; ip daddr @dark drop; }
}
"""


@dataclass(frozen=True)
class Network:
    client: Shell
    server: Shell
    injectors: tuple[Job, ...]

    def configure(self, config: str) -> None:
        """For the programs that start from now on."""
        for shell in (self.client, self.server):
            shell.script(f"export DTS_CONFIG={shell.write('dts.yaml', config)}")

    @contextlib.contextmanager
    def blackhole(self) -> Iterator[None]:
        self._inject(f"add element inet fault dark {{ {CLIENT[0]}, {SERVER[0]} }}")
        yield
        self._inject("flush set inet fault dark")

    def _inject(self, command: str) -> None:
        for injector in self.injectors:
            injector.tell(command)


def namespace(name: str) -> contextlib.closing[Shell]:
    """A shell in a new network namespace, which lasts until the shell is closed."""
    if os.geteuid() != 0:
        raise Failure("network namespaces need root")
    setup = 'ulimit -n "$(ulimit -Hn)" && ip link set lo up && exec bash'
    return contextlib.closing(
        Shell(f"the {name}'s namespace", ("unshare", "--net", "bash", "-c", setup)))


@contextlib.contextmanager
def private_loopback() -> Iterator[Shell]:
    """A shell with its own run directory and, if this user may make one, its own namespace."""
    try:
        opened = namespace("benchmark")
    except Failure as failure:
        print(f"bench: using the host's loopback: {failure}", file=sys.stderr)
        opened = contextlib.closing(Shell("this host"))
    with opened as shell:
        shell.script('export DTS_RUN_DIR="$scratch/run"')
        yield shell


def join(one: tuple[Shell, str, str], other: tuple[Shell, str, str], prefix: int = 24) -> None:
    """Makes a veth link with an MTU of 1500. Each end is a shell, an interface and its address."""
    one[0].run("ip", "link", "add", one[1], "type", "veth", "peer", "name", other[1],
               "netns", other[0].script("echo $$").strip())
    for shell, interface, address in (one, other):
        shell.run("ip", "address", "add", f"{address}/{prefix}", "dev", interface)
        shell.run("ip", "link", "set", interface, "up")
    for shell, interface, _ in (one, other):  # The kernel may take a second to notice a carrier.
        shell.run("sh", "-c", f"until ip link show {interface} | grep -q 'state UP'; "
                  "do sleep 0.05; done")


@contextlib.contextmanager
def network() -> Iterator[Network]:
    """A client and a server joined by two links, the first of which can go silent."""
    with (namespace("client") as client, namespace("server") as server,
          contextlib.ExitStack() as stack):
        for index, link in enumerate(("eth0", "eth1")):
            join((client, link, CLIENT[index]), (server, link, SERVER[index]))
        injectors = []
        for shell in (client, server):
            shell.run("nft", "-f", shell.write("rules", RULES))
            # With nft already running, both ends' rules take effect at almost the same time.
            injectors.append(stack.enter_context(
                shell.start("env", f"HOME={shell.scratch}", "nft", "--interactive")))
        made = Network(client, server, tuple(injectors))
        made.configure(PATHS)
        yield made


def records(output: str) -> list[dict[str, Any]]:
    """The lines that are JSON objects."""
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]
