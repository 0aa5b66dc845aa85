"""The datagram path's bulk rate beside the TCP path's, where the processor is the limit."""

from functools import partial

import routed
from model import DTS_TARGET, Options, Report, Suite, table
from namespaces import CLIENT, SERVER, join
from stats import Samples, alternate, cases_of, ratio, spread

NAMES = ("datagram", "TCP")


def measure(options: Options) -> Samples:
    def rate(ends: routed.Ends, verb: str, name: str) -> float:
        return ends.goodput([name], 0.3, options.settings["seconds"], verb,
                            options.settings["kib"] << 10)[name]

    with routed.serving() as unjoined:
        client, server = unjoined.client, unjoined.server
        join((client, "eth0", CLIENT[0]), (server, "eth0", SERVER[0]))
        for shell, route in ((client, f"{SERVER[0]} dev eth0"), (server, f"{CLIENT[0]} dev eth0"),
                             (server, "local 127.0.0.1 dev lo table local")):
            shell.script(f"ip route replace {route} congctl cubic")
        links = {"Loopback": routed.Ends(server, server, "127.0.0.1"),
                 "veth": routed.Ends(client, server, SERVER[0])}
        return alternate(options.rounds or 5, {
            f"{link}, {verb}": {name: partial(rate, ends, verb, name) for name in NAMES}
            for link, ends in links.items() for verb in ("write", "read")})


def report(samples: Samples) -> Report:
    rates = {case: [samples[f"{case}/{name}"] for name in NAMES] for case in cases_of(samples)}
    return Report([], [table(["MB/s", *NAMES, "datagram / TCP"],
                             [[case, *map(spread, both), ratio(*both)]
                              for case, both in rates.items()])])


SUITE = Suite("Datagrams beside TCP, in bulk", [DTS_TARGET], measure, report, by_default=False,
              settings={"seconds": 1, "kib": 1024})
