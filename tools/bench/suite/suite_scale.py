"""What many connections cost, and what a switch costs them."""

import contextlib
import json
import resource
import time
from collections.abc import Iterator

from hosts import TIMEOUT_S, Failure, Job, Pair, Shell
from lab import ROCE_PATHS, in_lab
from model import DTS, DTS_TARGET, Options, Report, Suite, Verdict, table
from namespaces import CLIENT, SERVER, Network, network, records
from stats import Samples, add, figure, ratio, spread
from targets import Target

SCALE = "bazel-bin/tools/bench/scale/scale"
ENDS = ("connecting", "accepting")
KINDS = ("resident", "pinned", "kernel")
STAGES = {"fresh": "fresh", "used": "after use"}
OPERATIONS = ("write", "read", "send")
HEARTBEAT_PERIOD_S = 7.5  # Every idle link is probed once in this time.
SLICE_MS = 50
MEMORY_CONNECTIONS = 1000
MEMLOCK_CONNECTIONS = 64
MEMLOCK_BYTES = 8 << 20
ROCE_STAGE_LIMIT_S = 1200  # In one stage, each connection moves 1 MiB over an emulated link.
# The floor keeps a guest that is starved of processor time from switching.
ROCE_CONFIG = ROCE_PATHS + "detect_floor: 1s\n"


@contextlib.contextmanager
def both_ends(client: Shell, server: Shell, address: str, name: str, connections: int,
              *wrapper: object) -> Iterator[tuple[Job, Job]]:
    with server.start(*wrapper, SCALE, name, "accept", address, connections) as accepting:
        accepting.expect("listening")
        with client.start(*wrapper, SCALE, name, "connect", address, connections) as connecting:
            yield connecting, accepting


def measure_idle(net: Network, samples: Samples) -> None:
    with both_ends(net.client, net.server, f"{SERVER[0]}:7471", "idle", 1000) as jobs:
        for end, job in zip(ENDS, jobs):
            add(samples, f"idle/{end}", json.loads(job.expect("core_share"))["core_share"])


def measure_memory(jobs: tuple[Job, Job], place: str, samples: Samples, ends_per_host: int,
                   limit_s: int = TIMEOUT_S) -> None:
    for job in jobs:
        one, *stages = (json.loads(job.expect(f'"{stage}"', limit_s=limit_s))
                        for stage in ("one", *STAGES))
        samples[f"memory/{place}/connections"] = [stages[-1]["connections"]]
        add(samples, f"memory/{place}/pinned in all", stages[-1]["pinned"])
        for many in stages:
            for kind in KINDS:
                shares = (many["connections"] - 1) * (ends_per_host if kind == "kernel" else 1)
                add(samples, f"memory/{place}/{many['stage']}/{kind}",
                    (many[kind] - one[kind]) / shares)


def measure_cost(net: Network, periods: int, samples: Samples) -> None:
    # A connection holds a socket for each path.
    many = min(10_000, (resource.getrlimit(resource.RLIMIT_NOFILE)[1] - 64) // 2)
    samples["cost/connections"] = [many]
    with contextlib.ExitStack() as stack:
        clients = {}
        for port, (name, count) in enumerate({"many": many, "few": 10}.items(), 7472):
            clients[name], _ = stack.enter_context(both_ends(
                net.client, net.server, f"{SERVER[0]}:{port}", "cost", count, "taskset", "-c", 0))
            clients[name].expect("ready")
        for _ in range(periods):
            slices: dict[str, list[dict[str, int]]] = {name: [] for name in clients}
            end = time.monotonic() + HEARTBEAT_PERIOD_S
            while time.monotonic() < end:
                for name, client in clients.items():
                    slices[name].append(json.loads(client.expect("trips", after=str(SLICE_MS))))
            for name, each in slices.items():
                add(samples, f"cost/{name}",
                    sum(part["cpu_ns"] for part in each) / sum(part["trips"] for part in each))
        for client in clients.values():
            client.tell("end")
            client.finish()


def measure_mass_failover(net: Network, rounds: int, samples: Samples) -> None:
    quiet = ("env", "DTS_LOG=off")  # Nobody reads the pipe meanwhile.
    for _ in range(rounds):
        with net.server.start(*quiet, DTS, "serve", "--listen", ":7474") as server:
            server.expect("listening on")
            with net.client.start(DTS, "bench", f"{SERVER[0]}:7474", "--connections", 1000,
                                  "--size", 64, "--depth", 1, "--verify", "--json", "--progress",
                                  "--duration", "2s") as load:
                for _ in range(3):
                    load.expect("progress:")
                with net.blackhole():
                    result = records(load.finish())[0]
        if result["switch_count"] < 1000:
            raise Failure(f"only {result['switch_count']} of 1,000 connections switched")
        add(samples, "mass/stall_ms", result["stall_ms_max"])
        add(samples, "mass/switches", result["switch_count"])
        add(samples, "mass/faults", sum(
            result[fault] for fault in ("errors", "lost", "duplicated", "reordered", "corrupt")))


def measure_resends(net: Network, samples: Samples) -> None:
    net.configure(f"""paths:
      - {{name: first, transport: tcp, address: {CLIENT[0]}}}
      - {{name: second, transport: tcp, address: {CLIENT[1]}}}""")
    for operation in OPERATIONS:
        with net.client.start(SCALE, "resend", operation, f"{CLIENT[0]}:0") as job:
            job.expect("halfway")
            with net.blackhole():
                job.tell("cut")
                for name, value in records(job.finish())[0].items():
                    add(samples, f"resend/{operation}/{name}", value)


def measure_roce(pair: Pair, _rounds: int, connections: int) -> Samples:
    """Both ends fail unless each connection is on RoCE. Root is exempt from a memlock limit, so
    the run that checks the limit is nobody's."""
    samples: Samples = {}
    shells = pair.client.shell, pair.server.shell
    for shell in shells:
        shell.script(f"export DTS_CONFIG={shell.write('dts.yaml', ROCE_CONFIG)}; "
                     'chmod -R a+rX "$scratch"')
    with both_ends(*shells, f"{pair.server.standby}:7470", "memory", MEMLOCK_CONNECTIONS,
                   "prlimit", f"--memlock={MEMLOCK_BYTES}",
                   "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups") as jobs:
        measure_memory(jobs, "memlock", samples, ends_per_host=1)
    with both_ends(*shells, f"{pair.server.standby}:7471", "memory", connections) as jobs:
        measure_memory(jobs, "roce", samples, ends_per_host=1, limit_s=ROCE_STAGE_LIMIT_S)
    return samples


def measure(options: Options) -> Samples:
    samples: Samples = {}
    with network() as net:
        with both_ends(net.client, net.server, f"{SERVER[0]}:7470", "memory",
                       MEMORY_CONNECTIONS) as jobs:
            measure_memory(jobs, "host", samples, ends_per_host=2)
        measure_idle(net, samples)
        measure_cost(net, options.rounds or 2, samples)
        measure_mass_failover(net, options.rounds or 3, samples)
        measure_resends(net, samples)
    return samples | in_lab(measure_roce, 1, MEMORY_CONNECTIONS,
                            options=("--limit", 2 * ROCE_STAGE_LIMIT_S))


def report_idle(samples: Samples) -> Report:
    shares = [100 * samples[f"idle/{end}"][0] for end in ENDS]
    text = f"{shares[0]:.2f}% at the connecting end, {shares[1]:.2f}% at the accepting end"
    return Report([Verdict(Target.IDLE_CPU, text, max(shares) < 1)], [
        "Host figures are from two network namespaces, joined by two veth links with a TCP path "
        "on each. Settings are the defaults.",
        "**Idle.** The share of a core, kernel included, is that of an `Engine` over 8 s, in which "
        "every link is probed once."])


def report_memory(samples: Samples) -> Report:
    def kib(place: str, stage: str, kind: str) -> float:
        return max(samples[f"memory/{place}/{stage}/{kind}"]) / 1024

    places = {"host": "TCP and TCP", "roce": "RoCE and TCP"}
    most = {(place, kind): max(kib(place, stage, kind) for stage in STAGES)
            for place in places for kind in KINDS}
    in_lab_count = samples["memory/roce/connections"][0]
    pinned_mib = max(samples["memory/memlock/pinned in all"]) / (1 << 20)
    text = "; ".join(f"{name}: {most[place, 'resident']:.0f} KiB, and "
                     f"{most[place, 'kernel']:.0f} in the kernel" for place, name in places.items())
    return Report([
        Verdict(Target.IDLE_MEMORY, text, all(most[place, "resident"] <= 32 for place in places)),
        Verdict(Target.IDLE_MEMORY,
                f"{MEMLOCK_CONNECTIONS} RoCE connections pin {pinned_mib:.1f} MiB (RoCE emulated)",
                pinned_mib <= MEMLOCK_BYTES >> 20),
    ], [
        f"**Memory.** This is the larger end's growth for each of {MEMORY_CONNECTIONS:,} "
        f"connections on the host, or {in_lab_count:,.0f} in the lab. A separate run there puts "
        f"{MEMLOCK_CONNECTIONS} under a memlock limit of 8 MiB. *After use*, each has "
        "filled its buffers, written and read 256 KiB, and rested for 10 s. The target applies to "
        "*resident*, which includes what is pinned. A memlock limit adds an 8 KiB "
        "[receive slot](architecture.md#rdma-buffers) to each RoCE link. "
        "*Kernel* is slab and vmalloc. It holds "
        "Soft-RoCE's queues, which a NIC's library would pin in the process instead.",
        table(["KiB per connection", *(kind.capitalize() for kind in KINDS)],
              [[f"{name}, {label}", *(f"{kib(place, stage, kind):.1f}" for kind in KINDS)]
               for place, name in places.items() for stage, label in STAGES.items()])])


def report_cost(samples: Samples) -> Report:
    many = f"{samples['cost/connections'][0]:,.0f}"
    growth = ratio(samples["cost/many"], samples["cost/few"])
    return Report([Verdict(Target.COST_AT_SCALE, f"{growth} of it, at {many}",
                           growth.median <= 1.1)], [
        "**Cost per operation.** Ten connections carry 64 B round trips, and both ends' processor "
        f"time is summed over {HEARTBEAT_PERIOD_S} s. A round trip takes "
        f"{spread(samples['cost/few'], 1e-3)} µs with no other connections, and "
        f"{spread(samples['cost/many'], 1e-3)} µs among {many}. The run opens 10,000, or as many "
        "as the limit on descriptors allows."])


def report_mass_failover(samples: Samples) -> Report:
    stalls, faults = samples["mass/stall_ms"], sum(samples["mass/faults"])
    text = f"{figure(max(stalls))} ms; {faults:.0f} operations lost, repeated or corrupt"
    return Report([Verdict(Target.MASS_FAILOVER, text, max(stalls) <= 100 and faults == 0)], [
        "**Mass failover.** One worker at each end carries verified 64 B round trips on 1,000 "
        "connections, and nftables then drops all input on their link. The longest gap between "
        f"two completions of any connection, in each round, was {', '.join(map(figure, stalls))} "
        "ms."])


def report_resends(samples: Samples) -> Report:
    resent, excesses, met = [], [], True
    for operation in OPERATIONS:
        total, before, landed, sent, chunk = (
            samples[f"resend/{operation}/{name}"][0] / 1024
            for name in ("bytes", "sent_before", "landed", "sent", "chunk"))
        excess = (sent - total) - (before - landed)
        resent.append(sent - total)
        excesses.append(excess)
        met &= excess < chunk
    text = f"{max(excesses):.0f} KiB sent again that had already arrived"
    return Report([Verdict(Target.RESENDS, text if met else "Whole chunks cross twice", met)], [
        "**Resends.** Writes, reads or messages of 64 MiB in all are posted at once, and their "
        f"path goes silent halfway. From {min(resent):,.0f} to {max(resent):,.0f} KiB were sent "
        "again. The target's memory shows how much of that had already arrived."])


def report(samples: Samples) -> Report:
    parts = [part(samples) for part in
             (report_idle, report_memory, report_cost, report_mass_failover, report_resends)]
    return Report([verdict for part in parts for verdict in part.verdicts],
                  [block for part in parts for block in part.blocks])


SUITE = Suite("Many connections", ["//tools/bench/scale:scale", DTS_TARGET], measure, report)
