"""Drives the programs of tools/bench/pair, which stay connected from round to round."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hosts import Failure, Host, Job, Pair

DTS_LOAD = "//tools/bench/pair:dts_load"
VERBS_LOAD = "//tools/bench/pair:verbs_load"
TRIES = 5


@dataclass(frozen=True)
class Request:
    verb: str  # write, read, send or echo.
    size: int
    depth: int
    count: int = 0


@dataclass
class Load:
    client: Job
    client_port: list[str]  # What each end said of its RDMA port.
    server_port: list[str]
    repeats: int = 0  # Requests that were run again, because dts had switched paths.

    def nanoseconds(self, request: Request) -> float:
        """Per operation."""
        line = f"{request.verb} {request.size} {request.depth} {request.count}"
        for _ in range(TRIES):
            each = float(self.client.expect("took ", after=line).split()[1])
            if each > 0:
                return each
            self.repeats += 1
        raise Failure(f"dts left its first path in each of {TRIES} tries of '{line}'")

    def lasting(self, seconds: float, request: Request) -> Request:
        """With a count that takes about so long here, in whole windows, and is at least 5."""
        windows = -(-5 // request.depth)
        while True:
            trial = dataclasses.replace(request, count=windows * request.depth)
            took = min(self.nanoseconds(trial) for _ in range(2)) * trial.count / 1e9
            if took > seconds / 4:
                windows = max(-(-5 // request.depth), round(windows * seconds / took))
                return dataclasses.replace(request, count=windows * request.depth)
            windows *= 4


def path_of(host: Host, target: str) -> str:
    return host.programs + target[1:].replace(":", "/")


@contextlib.contextmanager
def bare_verbs(pair: Pair) -> Iterator[Load]:
    client, server = pair.client, pair.server
    with server.shell.start(path_of(server, VERBS_LOAD), "serve", server.address) as serving:
        port = serving.expect("listening ").split()[1]
        with client.shell.start(path_of(client, VERBS_LOAD), "connect", server.address,
                                port) as job:
            yield Load(job, job.expect("ready ").split()[1:], serving.expect("ready ").split()[1:])


def dts_command(host: Host, config: str) -> list[str]:
    file = host.shell.write("dts_load.yaml", config)
    return ["env", f"DTS_CONFIG={file}", path_of(host, DTS_LOAD)]


def dts(pair: Pair, transport: str, settings: str = "") -> contextlib.AbstractContextManager[Load]:
    """On `transport`, with a TCP standby. `settings` are further lines of both ends' configs."""
    return dts_with(pair, lambda host: f"""paths:
- {{name: first, transport: {transport}, address: "{host.address}"}}
- {{name: standby, transport: tcp, address: "{host.standby}"}}
first_path_wait: 20s
connect_timeout: 30s
{settings}
""")


@contextlib.contextmanager
def dts_with(pair: Pair, config_of: Callable[[Host], str]) -> Iterator[Load]:
    client, server = pair.client, pair.server
    with server.shell.start(*dts_command(server, config_of(server)), "serve",
                            server.standby) as serving:
        port = serving.expect("listening ").split()[1]
        with client.shell.start(*dts_command(client, config_of(client)), "connect",
                                server.standby, port) as job:
            job.expect("ready")
            yield Load(job, [], [])
