"""The rows of the summary table."""

import enum


class Target(enum.Enum):
    """Each value is a measure and its target."""

    ROCE_BANDWIDTH = ("RoCE, standby live: write and read bandwidth at 4 KiB, 64 KiB and 1 MiB",
                      "At least 0.97 of perftest, and no less than UCX")
    ROCE_LATENCY = ("RoCE: 64 B write, read and send latency", "At most 1.05 of raw verbs")
    INSTRUCTIONS = ("Added instructions per 64 B operation, post to completion",
                    "At most 150 for a write, 300 for a send and its receive")
    HIDDEN_COSTS = ("Added allocations, locks and system calls per operation, polled RoCE", "0")
    TCP_LATENCY = ("TCP path: 64 B round trip", "At most 1.05 of sockperf, and no more than UCX")
    TCP_BANDWIDTH = ("TCP path: 1 MiB writes and reads",
                     "At least 0.95 of iperf3, and no less than UCX")
    TCP_RATE = ("TCP path: 64 B operations per second at depth 64", "At least 2 times UCX")
    IDLE_CPU = ("Default engine thread, idle, 1,000 connections", "Under 1% of a core")
    IDLE_MEMORY = ("Memory per idle connection, standby included",
                   "At most 32 KiB, among 1,000; 32 RoCE connections fit an 8 MiB memlock limit")
    COST_AT_SCALE = ("Cost per operation at 10,000 connections, 10 of them busy",
                     "Within 10% of the cost at 10")
    LOW_LATENCY_STALL = ("Stall of a failover with `configs/low-latency.yaml`", "Under 1 ms")
    FALSE_SWITCHES = ("Switches with that config and no fault, on an idle host",
                      "None in ten minutes")
    MASS_FAILOVER = ("1,000 busy connections lose their path at once",
                     "Worst stall at most 100 ms, nothing lost")
    RESENDS = ("A switch with 64 MiB in flight", "Resends only chunks that were not confirmed")


HEADLINES = (Target.ROCE_BANDWIDTH, Target.ROCE_LATENCY, Target.INSTRUCTIONS, Target.TCP_LATENCY,
             Target.TCP_BANDWIDTH, Target.MASS_FAILOVER)
