"""How long traffic stops when the active path goes silent, and where that time goes."""

import contextlib
import re
import time
from pathlib import Path

from hosts import Failure, Pair
from lab import ROCE_PATHS, in_lab
from model import DTS, DTS_TARGET, Options, Report, Suite, Verdict, table
from namespaces import CLIENT, PATHS, SERVER, Network, network, records
from stats import Samples, add, figure, spread
from targets import Target

MPTCP = "bazel-bin/tools/bench/mptcp_echo"
LOW_LATENCY = Path("configs/low-latency.yaml")
LOAD = ("--verify", "--json", "--progress", "--duration", "1h")
ROUND_TRIPS = ("--op", "send", "--size", "64", "--depth", "1")
LEAD_S = 0.1  # A load on the host runs this long before the fault, and as long after it.
STEPS = ("detect", "fence", "resume")
CASES = {
    "default": "dts",
    "low-latency": "dts, `configs/low-latency.yaml`",
    "mptcp": "Linux MPTCP",
    "mptcp-backup": "Linux MPTCP, second link as a backup",
    "roce": "Lab: RoCE to TCP",
    "roce-mixed": "Lab: RoCE to TCP, mixed load",
    "roce-mixed-back": "Lab: back to RoCE, mixed load",
}


def add_switch(samples: Samples, case: str, log_line: str, stall_ms: float) -> None:
    steps = {step: float(ms) for step, ms in re.findall(r"(\w+) ([\d.]+) ms[,)]", log_line)
             if step in STEPS}
    add(samples, f"{case}/stall", stall_ms)
    if "detect" in steps:
        for step, ms in {**steps, "first": stall_ms - sum(steps.values())}.items():
            add(samples, f"{case}/{step}", ms)


def measure_dts(net: Network, case: str, config: str, rounds: int, samples: Samples) -> None:
    """Each round has a new connection. One that had switched before the fault is repeated."""
    net.configure(config + PATHS)
    with net.server.start("env", "DTS_LOG=off", DTS, "serve", "--listen", ":7471") as server:
        server.expect("listening on")
        for _ in range(2 * rounds):
            with net.client.start(DTS, "bench", f"{SERVER[0]}:7471", *ROUND_TRIPS, *LOAD) as load:
                load.expect("progress:")
                time.sleep(LEAD_S)
                with net.blackhole():
                    time.sleep(LEAD_S)
                    output = load.finish(terminate=True)
            switches = records(output)[0]["switches"]
            lines = [line for line in output.splitlines() if "switched from" in line]
            if len(lines) == len(switches) == 1 and switches[0]["at_ms"] >= LEAD_S * 1000:
                add_switch(samples, case, lines[0], switches[0]["stall_ms"])
                if len(samples[f"{case}/stall"]) == rounds:
                    return
    raise Failure(f"most connections did not switch at the fault:\n{output}")


def measure_mptcp(net: Network, case: str, flags: str, rounds: int, samples: Samples) -> None:
    for shell, endpoint in ((net.client, CLIENT[1]), (net.server, f"{SERVER[1]} signal")):
        shell.script("ip mptcp limits set subflows 1 add_addr_accepted 1 && ip mptcp endpoint flush"
                     f" && ip mptcp endpoint add {endpoint} dev eth1 {flags}")
    for _ in range(rounds):
        with net.client.start(MPTCP, "ping", SERVER[0]) as load:
            load.expect("ready")
            time.sleep(LEAD_S)
            with net.blackhole():
                time.sleep(LEAD_S)
                add(samples, f"{case}/stall", float(load.finish(terminate=True)))


def measure_roce(pair: Pair, rounds: int) -> Samples:
    samples: Samples = {}
    client, server = pair.client.shell, pair.server.shell
    for shell in (client, server):
        config = shell.write("dts.yaml", ROCE_PATHS + "hold_down: 100ms\nhold_down_max: 100ms\n")
        shell.script(f"export DTS_CONFIG={config}")
    with contextlib.ExitStack() as stack:
        tc = stack.enter_context(client.start("tc", "-batch", "-"))
        stack.enter_context(server.start(DTS, "serve", "--listen", ":7471")).expect("listening on")
        for case, options in {"roce": ROUND_TRIPS, "roce-mixed": ("--op", "mixed")}.items():
            with client.start(DTS, "bench", f"{pair.server.standby}:7471", *options, *LOAD) as load:
                load.expect("progress:")
                lines = []
                for _ in range(rounds):
                    for command in ("add dev eth0 ingress pref 1 matchall action drop",
                                    "del dev eth0 ingress pref 1"):
                        time.sleep(0.3)
                        tc.tell(f"filter {command}")
                        time.sleep(0.3)  # Reading the log would take the guest's one processor.
                        lines.append(load.expect("switched from"))
                switches = records(load.finish(terminate=True))[0]["switches"]
            for line, switch in zip(lines, switches):
                add_switch(samples, case if switch["to"] == "spare" else f"{case}-back", line,
                           switch["stall_ms"])
    return samples


def measure(options: Options) -> Samples:
    samples: Samples = {}
    with network() as net:
        for case, config in {"default": "", "low-latency": LOW_LATENCY.read_text()}.items():
            measure_dts(net, case, config, options.rounds or 30, samples)
        if Path("/proc/sys/net/mptcp").exists():
            with net.server.start(MPTCP, "serve", "0.0.0.0") as server:
                server.expect("listening on")
                for case, flags in {"mptcp": "", "mptcp-backup": "backup"}.items():
                    measure_mptcp(net, case, flags, options.rounds or 3, samples)
    return samples | in_lab(measure_roce, options.rounds or 7)


def report(samples: Samples) -> Report:
    rows = [[label, len(stalls), spread(stalls), figure(max(stalls)),
             *(f"{spread(samples[name]).median:.2f}" if (name := f"{case}/{step}") in samples
               else "" for step in (*STEPS, "first"))]
            for case, label in CASES.items() if (stalls := samples.get(f"{case}/stall"))]
    fast = spread(samples["low-latency/stall"])
    return Report([Verdict(Target.LOW_LATENCY_STALL, f"{fast} ms", fast.median < 1)], [
        "A *stall* is the gap between two completions around a switch. The load is verified 64 B "
        "round trips, or, where it is mixed, sixteen operations of up to 64 KiB. On the host, two "
        "network namespaces are joined by two veth links with a TCP path on each, and nftables "
        "drops all input on the active one. MPTCP meets the same fault. In the lab, the client "
        "drops what arrives on RoCE's link.",
        table(["Milliseconds", "Rounds", "Stall", "Longest", "Detect", "Fence", "Resume",
               "First completion"], rows),
        "The parts are medians. The first three come from the client's "
        "[log line](operations.md#read-the-log), and the last is the rest of the stall."])


SUITE = Suite("The stall of a failover", ["//tools/bench:mptcp_echo", DTS_TARGET], measure,
              report)
