"""The datagram path beside the TCP path, on a link that loses and reorders packets."""

import routed
from hosts import Pair
from lab import NORMAL_PRIORITY, in_lab
from model import DTS_TARGET, Options, Report, Suite, table
from namespaces import namespace
from stats import Samples, ratio, spread, turns

NETEM = "loss 2% delay 5ms 4ms limit 10000"
# Each case's contender, and TCP's congestion controller.
CASES = {"datagram": ("datagram", "cubic"), "TCP, CUBIC": ("TCP", "cubic"),
         "TCP, BBR": ("TCP", "bbr")}


def measure_in_guest(_pair: Pair, rounds: int, seconds: int, one_way: int) -> Samples:
    """All three namespaces are in one guest, whose kernel is sure to have netem and BBR."""
    samples: Samples = {}
    with namespace("router") as router, routed.behind(router, router) as ends:
        for link in ("right",) if one_way else ("right", "left"):
            router.script(f"tc qdisc add dev {link} root netem {NETEM}")
        for case in turns(rounds, list(CASES)):
            name, controller = CASES[case]
            ends.use_controller(controller)
            ends.record(samples, case, name, seconds)
    return samples


def measure(options: Options) -> Samples:
    return in_lab(measure_in_guest, options.rounds or 3, options.settings["seconds"],
                  int(options.settings["one-way"]),
                  options=("--device", "none", "--module", "tcp_bbr", "--limit", 3600,
                           *NORMAL_PRIORITY))


def report(samples: Samples) -> Report:
    return Report([], [table(
        ["Emulated", "MB/s", "datagram / this", "CPU busy, %"],
        [[case, spread(rates := samples[f"{case}/rate"]),
          ratio(samples["datagram/rate"], rates) if all(rates) else "",
          spread(samples[f"{case}/busy"])] for case in CASES])])


SUITE = Suite("Datagrams beside TCP, with loss", [DTS_TARGET], measure, report, by_default=False,
              settings={"seconds": 6, "one-way": False})
