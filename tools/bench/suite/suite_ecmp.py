"""The datagram path and the TCP path across four ECMP routes, one of them slow."""

import routed
from model import DTS_TARGET, Options, Report, Suite, table
from namespaces import join, namespace
from stats import Samples, add, cases_of, spread, turns

QUEUE_BYTES = 128 << 10
# The hash covers addresses, protocol and ports. Policy 1 would instead use the hash that the
# sending socket left on the packet, which a real wire does not carry.
HASHING = ("fib_multipath_hash_policy=3", f"fib_multipath_hash_fields={0x37}",
           "conf.all.rp_filter=0")


def measure(options: Options) -> Samples:
    samples: Samples = {}
    kbits = [options.settings["mbit"] * scale for scale in (1000, 1000, 1000, 100)]
    with (namespace("near router") as near, namespace("far router") as far,
          routed.behind(near, far) as ends):
        out, back = "", ""
        for index, kbit in enumerate(kbits):
            link = f"route{index}"
            near_address, far_address = (f"203.0.113.{4 * index + end}" for end in (1, 2))
            join((near, link, near_address), (far, link, far_address), prefix=30)
            for router in (near, far):
                routed.limit_rate(router, link, kbit, QUEUE_BYTES)
            out += f" nexthop via {far_address}"
            back += f" nexthop via {near_address}"
        for router, route in ((near, routed.SERVER + out), (far, routed.CLIENT + back)):
            routed.sysctl(router, *HASHING)
            router.script(f"ip route add {route}")
        for name in turns(options.rounds or 9, ("datagram", "TCP")):
            rate = ends.record(samples, name, name, options.settings["seconds"])
            add(samples, f"{name}/used", 100 * rate * 8000 / sum(kbits))
    return samples


def report(samples: Samples) -> Report:
    return Report([], [table(
        ["", "MB/s", "% of the routes' sum", "Lowest %", "Highest %", "CPU busy, %"],
        [[name, spread(samples[f"{name}/rate"]), spread(used := samples[f"{name}/used"]),
          round(min(used)), round(max(used)), spread(samples[f"{name}/busy"])]
         for name in cases_of(samples)])])


SUITE = Suite("Datagrams beside TCP, over ECMP routes", [DTS_TARGET], measure, report,
              by_default=False, settings={"seconds": 3, "mbit": 100, "realtime": False})
