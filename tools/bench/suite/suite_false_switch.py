"""Runs the stall suite's load and low-latency config with no fault, and counts the switches."""

import sys

from model import DTS, DTS_TARGET, Options, Report, Suite, Verdict
from namespaces import PATHS, SERVER, network, records
from stats import Samples, figure
from suite_stall import LOW_LATENCY, ROUND_TRIPS
from targets import Target

TARGET_S = 600


def measure(options: Options) -> Samples:
    seconds = options.settings["seconds"]
    with network() as net:
        net.configure(LOW_LATENCY.read_text() + PATHS)
        with net.server.start("env", "DTS_LOG=off", DTS, "serve", "--listen", ":7471") as server:
            server.expect("listening on")
            result = records(net.client.run(
                DTS, "bench", f"{SERVER[0]}:7471", *ROUND_TRIPS, "--verify", "--json",
                "--duration", f"{seconds}s", limit_s=seconds + 60))[0]
    for switch in result["switches"]:
        print("at {at_ms:.0f} ms: {from} -> {to} ({reason})".format_map(switch), file=sys.stderr)
    return {"seconds": [seconds], "trips": [result["ops"]], "switches": [result["switch_count"]],
            "stall_ms": [result["stall_ms_max"]]}


def report(samples: Samples) -> Report:
    seconds, trips, switches, stall_ms = (
        samples[name][0] for name in ("seconds", "trips", "switches", "stall_ms"))
    text = f"{switches:,.0f} in {seconds:,.0f} s"
    return Report([Verdict(Target.FALSE_SWITCHES, text, switches == 0 and seconds >= TARGET_S)], [
        "The load and the network are those of the `stall` suite, with `configs/low-latency.yaml` "
        f"and no fault. Switches: {text}, over {trips:,.0f} verified round trips. The longest gap "
        f"between two completions was {figure(stall_ms)} ms."],
        ["dts switched with no fault"] if switches else [])


SUITE = Suite("No false switch with the low-latency config", [DTS_TARGET], measure, report,
              by_default=False, settings={"seconds": TARGET_S})
