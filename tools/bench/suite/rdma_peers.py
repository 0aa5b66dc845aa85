"""Runs perftest and ucx_perftest over RC. Each result is in nanoseconds per operation."""

import random
import re
import sys
from collections.abc import Callable, Sequence

from hosts import Failure, Pair
from loads import TRIES, Load, Request

MIB = 1 << 20
RUN_S_MAX = 12
# The value that dts uses. With the tools' own 67 ms, an emulated link resends queued packets.
ACK_TIMEOUT = 17


def parse_perftest(output: str, size: int) -> float:
    found = re.search(rf"BW average\[Mi?B/sec\].*\n\s*{size}\s+\d+\s+\S+\s+([\d.]+)\s", output)
    if not found or float(found[1]) == 0:
        raise Failure(f"perftest reported no rate:\n{output}")
    return size / (float(found[1]) * MIB) * 1e9


def parse_ucx(output: str, size: int) -> float:
    found = re.search(r"^(iterations,.*overall_bw.*)\n\s*(\d.*)", output, re.MULTILINE)
    rate = dict(zip(found[1].split(","), found[2].split(","))).get("overall_bw") if found else None
    if rate is None or float(rate) == 0:
        raise Failure(f"ucx_perftest reported no rate:\n{output}")
    return size / (float(rate) * MIB) * 1e9


def run(pair: Pair, bare: Load, command: Callable[[Sequence[str]], Sequence[object]]) -> str:
    """Both ends use the RDMA ports that `bare` found. Returns the client's output."""
    shell = pair.server.shell
    sockets = '"$(</proc/net/tcp)"'
    taken = shell.script(f"echo {sockets}")
    port = random.choice([port for port in range(20000, 21000) if f":{port:04X} " not in taken])
    with shell.start(*command(bare.server_port), "-p", port) as server:
        try:
            shell.script(f"""for ((tries = 400; tries > 0; tries--)); do
                [[ {sockets} != *":{port:04X} 00000000:0000 0A"* ]] || break; sleep 0.05
              done; ((tries > 0))""")
        except Failure:
            raise Failure(f"{shell.name}: no server:\n{server.finish(terminate=True)}") from None
        return pair.client.shell.run("timeout", RUN_S_MAX, *command(bare.client_port), "-p", port,
                                     pair.server.address)


def persist(measure: Callable[[], float]) -> float:
    """perftest may fail to calibrate its clock on a busy machine, and UCX may hang on Soft-RoCE."""
    for _ in range(TRIES - 1):
        try:
            return measure()
        except Failure as failure:
            print(f"trying again after: {failure}", file=sys.stderr)
    return measure()


def perftest(pair: Pair, bare: Load, request: Request) -> float:
    def command(port: Sequence[str]) -> Sequence[object]:
        device, number, gid, _ = port
        return [f"ib_{request.verb}_bw", "-d", device, "-i", number, "-x", gid, "-F", "-N",
                "-s", request.size, "-t", request.depth, "-n", request.count, "-u", ACK_TIMEOUT,
                "-Q", max(1, request.depth // 4) if request.size <= 8192 else 1]

    return persist(lambda: parse_perftest(run(pair, bare, command), request.size))


def ucx(pair: Pair, bare: Load, request: Request) -> float:
    def command(port: Sequence[str]) -> Sequence[object]:
        device, number, gid, reads = port
        return ["env", f"UCX_IB_GID_INDEX={gid}", f"UCX_RC_MAX_RD_ATOMIC={reads}", "ucx_perftest",
                "-d", f"{device}:{number}", "-x", "rc_verbs", "-D", "zcopy", "-o", "-f", "-v",
                "-t", {"write": "put_bw", "read": "get"}[request.verb], "-s", request.size,
                "-O", request.depth, "-n", request.count, "-w", 2]

    return persist(lambda: parse_ucx(run(pair, bare, command), request.size))
