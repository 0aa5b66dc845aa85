"""What a NIC's slow or hung firmware costs. The verbs wrapper imposes it on Soft-RoCE."""

import contextlib
import fcntl
import socket
import struct
import time

from hosts import Failure, Pair, Shell, wait_until
from lab import NORMAL_PRIORITY, ROCE_PATHS, in_lab
from model import DTS, DTS_TARGET, Options, Report, Suite, Verdict, table
from namespaces import records
from stats import Samples, add, figure
from targets import Target

WRAPPER = "bazel-bin/tests/lab/verbs_faults/libverbs_faults_preload.so"
LOAD = ("--size", 64, "--depth", 1, "--verify", "--json", "--progress", "--duration", "1h")
SIOCSIFFLAGS = 0x8914
HANG_S = 60
CONNECTIONS = 1000
DELAYS_US = (0, 1000)
PATHS = {"sick": "{name: sick, transport: roce, interface: eth0}",
         "well": "{name: well, transport: roce, interface: eth1}",
         "tcp": "{name: tcp, transport: tcp, interface: eth1}"}
BYSTANDERS = {"well": "On another device", "tcp": "On TCP"}
# The floor keeps a guest that is starved of processor time from switching.
PATIENCE = "detect_floor: 10s\n"


def dts_on(shell: Shell, *paths: str) -> tuple[str, ...]:
    text = f"paths: [{', '.join(PATHS[path] for path in paths)}]\nconnect_timeout: 30s\n{PATIENCE}"
    return DTS, "--config", shell.write("-".join(paths) + ".yaml", text)


def measure_hang(pair: Pair, _rounds: int) -> Samples:
    """One worker serves every load, and its device hangs."""
    samples: Samples = {}
    client, server = pair.client.shell, pair.server.shell
    address, switch = f"{pair.server.standby}:7471", f"{server.scratch}/rxe0"
    visitor = ("nice", "-n", 19, *dts_on(client, "sick", "tcp"), "bench", address, *LOAD)
    with server.start("env", "DTS_LOG=off", f"LD_PRELOAD={WRAPPER}",
                      f"DTS_VERBS_HANG_WHILE={switch}", *dts_on(server, *PATHS),
                      "serve", "--listen", ":7471") as serving:
        serving.expect("listening on")
        for case in ("healthy", "hung"):
            with contextlib.ExitStack() as stack:
                early = stack.enter_context(client.start(*visitor))
                early.expect("path=sick")
                loads = {path: stack.enter_context(client.start(
                    *dts_on(client, path), "bench", address, *LOAD)) for path in BYSTANDERS}
                for load in loads.values():
                    load.expect("progress:")
                if case == "hung":
                    server.run("touch", switch)
                early.signal("KILL")
                with client.start(*visitor) as late:
                    late.expect("path=tcp" if case == "hung" else "path=sick")
                    time.sleep(HANG_S)
                server.run("rm", "-f", switch)
                for path, load in loads.items():
                    add(samples, f"{case}/{path}",
                        records(load.finish(terminate=True))[0]["stall_ms_max"])
    return samples


def take_down(interface: str) -> float:
    """On this guest, with no program to start first. Returns when, as `dts bench` tells time."""
    with socket.socket() as asker:
        began_ms = time.monotonic() * 1000
        fcntl.ioctl(asker, SIOCSIFFLAGS, struct.pack("16sH22x", interface.encode(), 0))
    return began_ms


def measure_failover(pair: Pair, _rounds: int, delay_us: int) -> Samples:
    client, server = pair.client.shell, pair.server.shell
    wrapped = ("env", "DTS_LOG=off", f"LD_PRELOAD={WRAPPER}", f"DTS_VERBS_DELAY_US={delay_us}", DTS)
    config = ROCE_PATHS.replace("10s", "1min").replace("30s", "5min") + PATIENCE
    for shell in (client, server):
        shell.script(f"export DTS_CONFIG={shell.write('dts.yaml', config)}")

    def all_are_on(path: str) -> bool:
        time.sleep(5)  # Asking takes the guest's one processor.
        return int(client.script(f"""{DTS} stat --json |
            jq '[.connections[] | select(.path == "{path}")] | length'""")) == CONNECTIONS

    with server.start(*wrapped, "serve", "--listen", ":7471") as serving:
        serving.expect("listening on")
        with client.start(*wrapped, "bench", f"{pair.server.standby}:7471", *LOAD,
                          "--connections", CONNECTIONS) as load:
            load.expect("progress:", limit_s=300)
            wait_until(lambda: all_are_on("fast"), "the connections did not all reach RoCE")
            cut_ms = take_down("eth0")
            wait_until(lambda: all_are_on("spare"), "the connections did not all fail over")
            load.signal("TERM")
            result = records(load.expect("stall_ms_max"))[0]
            # Soft-RoCE never completes the disconnect requests that it had when its port went down,
            # and the process cannot end before that or the device's removal.
            client.script("rdma link delete rxe0 &>/dev/null &")
    if result["errors"] or not result["verified"]:
        raise Failure(f"the load failed: {result['error']}")
    return {f"failover/{delay_us}": [result["began_ms"] - cut_ms + max(
        switch["at_ms"] for switch in result["switches"] if switch["to"] == "spare")]}


def measure(_options: Options) -> Samples:
    samples: Samples = {}
    for delay_us in DELAYS_US:
        samples |= in_lab(measure_failover, 3, delay_us, options=NORMAL_PRIORITY)
    return samples | in_lab(measure_hang, 1, options=(
        *NORMAL_PRIORITY, "--device", "rxe:eth0", "--device", "rxe:eth1"))


def report(samples: Samples) -> Report:
    hung, healthy = (max(samples[f"{case}/{path}"][0] for path in BYSTANDERS)
                     for case in ("hung", "healthy"))
    quick, slow = (samples[f"failover/{delay_us}"][0] for delay_us in DELAYS_US)
    return Report([
        Verdict(Target.HUNG_DEVICE,
                f"{figure(hung)} ms; {figure(healthy)} with no fault (emulated)", hung <= 50),
        Verdict(Target.SLOW_FIRMWARE,
                f"{figure(slow)} ms; {figure(quick)} with nothing added (emulated)", slow <= 1000),
    ], [
        "A *control verb* creates, changes, queries or destroys an object of a device, which on a "
        "NIC is a firmware command. Here a wrapper delays those of Soft-RoCE, in the lab.",
        f"**A hung device.** One worker serves two bystanders for {HANG_S} s. Meanwhile one "
        "connection on its third path is killed, and another is made. That path's device is "
        "healthy in the first run, and answers no control verb in the second. The server "
        "registers and revokes each client's memory on the worker's thread. Each figure is the "
        "longest gap between two verified 64 B round trips.",
        table(["Milliseconds", "Healthy", "Hung"],
              [[label, *(figure(samples[f"{case}/{path}"][0]) for case in ("healthy", "hung"))]
               for path, label in BYSTANDERS.items()]),
        f"**Slow firmware.** The client's RoCE port goes down under {CONNECTIONS:,} busy "
        "connections. The figure is the time from then until traffic flows again on the last of "
        "them. Both ends have the delay. Each has one emulated processor, which is busy "
        "throughout: the kernel destroys the queue pairs while the connections that have moved run "
        "at full speed."])


SUITE = Suite("Slow and hung firmware",
              [DTS_TARGET, "//tests/lab/verbs_faults:libverbs_faults_preload.so"], measure, report)
