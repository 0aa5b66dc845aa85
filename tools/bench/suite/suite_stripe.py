"""One connection over two RoCE links, beside one link, and UCX on each link."""

import contextlib
import dataclasses
import time
from collections.abc import Sequence
from functools import partial

import loads
import rdma_peers
from hosts import Pair
from lab import in_lab
from loads import Load, Request
from model import DTS, DTS_TARGET, Options, Report, Suite, Verdict, table
from namespaces import records
from stats import Samples, add, alternate, figure, ratio, spread, turns
from targets import Target

MIB = 1 << 20
# Far below what the emulated processors can do, so that the links set the rate.
RATES_MBIT = {"equal": (80, 80), "unequal": (128, 32)}
WRITES = Request("write", MIB, 4, 24)
SMALL = {"write": Request("write", 64, 1, 200), "echo": Request("echo", 64, 1, 100)}
LATENCY_ROUNDS_EACH = 20
IPV4_GID = "1"
BOTH = "stripe: [first, second]\n"


def config(interfaces: Sequence[int], more: str = "") -> str:
    paths = "".join(f"- {{name: {name}, transport: roce, interface: eth{number}}}\n"
                    for name, number in zip(("first", "second"), interfaces))
    return (f"paths:\n{paths}- {{name: standby, transport: tcp, interface: eth2}}\n"
            f"first_path_wait: 20s\nconnect_timeout: 30s\n{more}")


def hold_links_to(pair: Pair, rates_mbit: Sequence[int]) -> None:
    for number, mbit in enumerate(rates_mbit):
        pair.client.shell.run("tc", "qdisc", "replace", "dev", f"eth{number}", "root", "tbf",
                              "rate", f"{mbit}mbit", "burst", "48k", "limit", "8m")


def ucx_on_each_link(pair: Pair, any_load: Load) -> float:
    """As if both had run at once, with nothing lost to sharing them out."""
    rate = 0.0
    for device in ("rxe0", "rxe1"):
        port = [device, "1", IPV4_GID, "16"]
        ports = dataclasses.replace(any_load, client_port=port, server_port=port)
        rate += 1 / rdma_peers.ucx(pair, ports, Request("write", MIB, 4, 12))
    return 1 / rate


def measure_rates(pair: Pair, rounds: int) -> Samples:
    with contextlib.ExitStack() as stack:
        def start(text: str) -> Load:
            # A busy emulator must not look like a dead path.
            return stack.enter_context(loads.dts_with(pair, lambda _: text + "detect_floor: 1s\n"))

        both = start(config((0, 1), BOTH))
        first, second = start(config((0, 1))), start(config((1,)))
        samples = alternate(rounds * LATENCY_ROUNDS_EACH, {
            case: {"on": partial(both.nanoseconds, request),
                   "off": partial(first.nanoseconds, request)}
            for case, request in SMALL.items()})
        for case, rates in RATES_MBIT.items():
            hold_links_to(pair, rates)
            contenders = {"both": partial(both.nanoseconds, WRITES),
                          "first": partial(first.nanoseconds, Request("write", MIB, 4, 12))}
            if case == "equal":
                contenders["UCX"] = partial(ucx_on_each_link, pair, both)
            else:
                contenders["second"] = partial(second.nanoseconds, Request("write", MIB, 4, 4))
            both.nanoseconds(WRITES)  # It has yet to measure these rates.
            samples |= alternate(rounds, {case: contenders})
    return samples


def measure_stall(pair: Pair, text: str, dead: str) -> float:
    client, server = pair.client.shell, pair.server.shell
    for shell in (client, server):
        shell.script(f"export DTS_CONFIG={shell.write('dts.yaml', text)}")
    with server.start(DTS, "serve", "--listen", ":7471") as serving:
        serving.expect("listening on")
        with client.start(DTS, "bench", f"{pair.server.standby}:7471", "--op", "write", "--size",
                          "1MiB", "--depth", 4, "--json", "--progress", "--duration", "1h") as load:
            load.expect("progress:")
            time.sleep(1)
            server.script(f"blackhole {dead}")
            time.sleep(2)
            report = records(load.finish(terminate=True))[0]
    server.script(f"heal {dead}")
    return float(report["stall_ms_max"])


def between(pair: Pair, rounds: int) -> Samples:
    samples = measure_rates(pair, rounds)
    hold_links_to(pair, RATES_MBIT["equal"])
    stalls = {"failover": (config((0, 1)), "eth0"), "active": (config((0, 1), BOTH), "eth0"),
              "other": (config((0, 1), BOTH), "eth1")}
    for name in turns(rounds, list(stalls)):
        add(samples, f"stall/{name}", measure_stall(pair, *stalls[name]))
    return samples


def measure(options: Options) -> Samples:
    return in_lab(between, options.rounds or 5,
                  options=("--device", "rxe:eth0", "--device", "rxe:eth1"))


def report(samples: Samples) -> Report:
    def rates(name: str) -> list[float]:
        return [MIB / each * 1e3 for each in samples[name]]

    gain = ratio(rates("equal/both"), rates("equal/first")).median
    of_ucx = ratio(rates("equal/both"), rates("equal/UCX")).median
    sums = [one + other for one, other in zip(rates("unequal/first"), rates("unequal/second"))]
    of_sum = ratio(rates("unequal/both"), sums).median
    delay = max(ratio(samples[f"{case}/on"], samples[f"{case}/off"]).median for case in SMALL)
    stall = max(ratio(samples[f"stall/{name}"], samples["stall/failover"]).median
                for name in ("active", "other"))
    rows = {"Equal: dts, striped": "equal/both", "Equal: dts, one link": "equal/first",
            "Equal: UCX, the sum of both links": "equal/UCX",
            "4 to 1: dts, striped": "unequal/both", "4 to 1: dts, the fast link": "unequal/first",
            "4 to 1: dts, the slow link": "unequal/second"}
    stalls = {"No striping: the active path dies": "failover",
              "Striping: the active path dies": "active", "Striping: the other path dies": "other"}
    return Report([
        Verdict(Target.STRIPE_EQUAL, f"{figure(gain)} of one link", gain >= 1.9),
        Verdict(Target.STRIPE_EQUAL, f"{figure(of_ucx)} of UCX's sum over the links (emulated)",
                of_ucx >= 1),
        Verdict(Target.STRIPE_UNEQUAL, f"{figure(of_sum)} (emulated)", of_sum >= 0.9),
        Verdict(Target.STRIPE_LATENCY, f"{figure(delay)} (emulated)", delay <= 1.02),
        Verdict(Target.STRIPE_STALL, f"{figure(stall)} of a failover's (emulated)", stall <= 1),
    ], [table(["1 MiB, four at a time", "MB/s"],
              [[row, spread(rates(name))] for row, name in rows.items()]),
        table(["64 B, µs", "Striping on", "Striping off"],
              [[title, *(spread(samples[f"{case}/{name}"], 1e-3) for name in ("on", "off"))]
               for title, case in (("Write", "write"), ("Send and reply", "echo"))]),
        table(["Longest gap between completions", "ms"],
              [[row, spread(samples[f"stall/{name}"])] for row, name in stalls.items()])])


SUITE = Suite("Striping over two emulated RoCE links", [loads.DTS_LOAD, DTS_TARGET], measure,
              report, by_default=False)
