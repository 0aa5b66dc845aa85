"""The rows of the summary table."""

import enum


class Target(enum.Enum):
    """Each value is a measure and its target."""

    ROCE_BANDWIDTH = ("RoCE, standby live: write and read bandwidth at 4 KiB, 64 KiB and 1 MiB",
                      "At least 0.97 of perftest, and no less than UCX")
    ROCE_LATENCY = ("RoCE: 64 B write, read and send latency", "At most 1.05 of raw verbs")
    INSTRUCTIONS = ("Added instructions per 64 B operation, post to completion",
                    "For a write, and for a send and its receive: at most 400 and 800 one at a "
                    "time, 150 and 300 in batches")
    HIDDEN_COSTS = ("Added allocations, locks and system calls per operation, polled RoCE", "0")
    TCP_LATENCY = ("TCP path: 64 B round trip", "At most 1.05 of sockperf, and no more than UCX")
    TCP_BANDWIDTH = ("TCP path: 1 MiB writes and reads",
                     "At least 0.95 of iperf3, and no less than UCX")
    TCP_RATE = ("TCP path: 64 B operations per second at depth 64", "At least 2 times UCX")
    ENCRYPTED_BANDWIDTH = ("Encrypted TCP path: 1 MiB writes", "No less than OpenSSL's TLS 1.3")
    ENCRYPTED_LATENCY = ("Encrypted TCP path: 64 B round trip", "At most 1.15 of the clear one")
    ENCRYPTED_STANDBY = ("RoCE with an encrypted standby", "No cost: at most 1.02 of the time")
    BLOCKING_TCP_LATENCY = ("Blocking 64 B round trip on a TCP path",
                            "At most 1.25 of blocking kernel sockets")
    BLOCKING_TCP_STREAM = ("Blocking stream of 8 KiB sends on a TCP path",
                           "At least 0.8 of kernel sockets")
    BLOCKING_ROCE_LATENCY = ("Blocking 64 B round trip on RoCE", "At most 1 of `librspreload`")
    BLOCKING_ROCE_STREAM = ("Blocking stream of 8 KiB sends from plain memory on RoCE",
                            "At least 1.2 of `librspreload`")
    BATCH = ("2,048 writes of 16 KiB as one `Engine` batch",
             "At most 1.1 of the time on a `Worker`")
    OVERLAP = ("A 16 MiB batch on RoCE while its caller computes", "Finishes")
    SHIM_TCP_LATENCY = ("Shim: 64 B round trip on a TCP path", "At most 2 of kernel TCP")
    SHIM_TCP_STREAM = ("Shim: stream of 64 KiB writes on a TCP path", "At least 0.7 of kernel TCP")
    SHIM_ROCE_LATENCY = ("Shim: 64 B round trip on RoCE", "At most 1.1 of `librspreload`")
    SHIM_ROCE_STREAM = ("Shim: stream of 64 KiB writes on RoCE", "At least 2 of `librspreload`")
    SHIM_BYSTANDERS = ("Shim: time added to files, and to sockets outside the subnets", "Under 3%")
    SHIM_MEMORY = ("Shim: memory per idle protected socket", "At most 16 KiB, among 10,000")
    MPI_ROCE_LATENCY = ("MPI: 8 B latency on RoCE", "At most 1.05 of `verbs;ofi_rxm`")
    MPI_ROCE_BANDWIDTH = ("MPI: 1 MiB bandwidth on RoCE", "At least 0.95 of `verbs;ofi_rxm`")
    MPI_BLACKHOLE = ("MPI: the slowest round across a RoCE blackhole", "Under 200 ms")
    MPI_TCP = ("MPI on a TCP path", "No worse than the better of `tcp;ofi_rxm` and Open MPI's TCP")
    MPI_ONE_HOST = ("MPI: 8 B latency on one host", "At most 2 of Open MPI's shared memory")
    MPI_MATCHING = ("MPI: a match among 10,000 posted receives", "At most 2 of one among 10")
    MPI_RANKS = ("MPI: 32 ranks, all to all, through a cut",
                 "Right results, and at most 64 KiB for each peer")
    STRIPE_EQUAL = ("Striping: 1 MiB writes over two links of the same rate",
                    "At least 1.9 of one link, and no less than UCX with two rails")
    STRIPE_UNEQUAL = ("Striping: the same with rates of 4 to 1", "At least 0.9 of their sum")
    STRIPE_LATENCY = ("Striping: 64 B latency", "At most 1.02 of that with striping off")
    STRIPE_STALL = ("Striping: one path dies under load", "A stall no longer than a failover's")
    GPU_STAGED = ("Staged GPU memory, 64 MiB, with a fake driver",
                  "At least 0.85 of host memory on the same path")
    PYTHON_BATCH = ("Python: 2,048 pages of 16 KiB in one batch", "At least 0.9 of C++'s speed")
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
    HUNG_DEVICE = ("Every control verb of one device blocks for 60 s",
                   "No stall over 50 ms on other paths and devices")
    SLOW_FIRMWARE = ("1,000 RoCE connections fail over, with 1 ms added to each control verb",
                     "Within 1 s")
    INCAST = ("A simulated incast of 64 senders", "At most a quarter move in any 100 ms")
    RESENDS = ("A switch with 64 MiB in flight", "Resends only chunks that were not confirmed")


HEADLINES = (Target.ROCE_BANDWIDTH, Target.ROCE_LATENCY, Target.INSTRUCTIONS, Target.TCP_LATENCY,
             Target.TCP_BANDWIDTH, Target.BLOCKING_TCP_LATENCY, Target.MASS_FAILOVER)
