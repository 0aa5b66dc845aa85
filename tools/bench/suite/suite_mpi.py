"""Open MPI over the dts provider, beside its own transports and libfabric's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import namespaces
from hosts import Shell
from model import DTS, DTS_TARGET, ROOT, Options, Report, Suite, Verdict, table
from stats import Samples, alternate, figure, ratio, spread
from targets import Target

PROGRAMS = [DTS_TARGET, "//frontends/libfabric:libdts-fi.so", "//tools/bench:mpi_load"]
LOAD = "bazel-bin/tools/bench/mpi_load"
MIB = 1 << 20


def over_libfabric(provider: str, *variables: str) -> list[str]:
    return ["env", "OMPI_MCA_pml=cm", "OMPI_MCA_mtl=ofi", f"FI_PROVIDER={provider},ofi_rxm",
            f"OMPI_MCA_mtl_ofi_provider_include={provider};ofi_rxm", *variables]


def over_btl(name: str) -> list[str]:
    return ["env", "OMPI_MCA_pml=ob1", f"OMPI_MCA_btl=self,{name}",
            "OMPI_MCA_btl_tcp_if_include=eth0"]


OWN, SHARED = "dts", "Open MPI's shared memory"
OFI_TCP, OMPI_TCP = "`tcp;ofi_rxm`", "Open MPI's TCP"
# What each rank runs under. Each fails if its transport is missing, so none can fall back.
WRAPPERS = {OWN: [str(ROOT / DTS), "run", "--"], SHARED: over_btl("vader"),
            OFI_TCP: over_libfabric("tcp", "FI_TCP_IFACE=eth0"), OMPI_TCP: over_btl("tcp")}


@dataclass(frozen=True)
class Launcher:
    shell: Shell  # Rank 0's.
    options: Sequence[str]
    repeats: int  # Of a short message.

    def run(self, name: str, *program: object) -> str:
        return self.shell.run("mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none", "-np",
                              2, *self.options, *WRAPPERS[name], *program, limit_s=300)

    def netpipe(self, name: str, size: int) -> float:
        """Nanoseconds one way."""
        file = f"{self.shell.scratch}/netpipe"
        repeats = self.repeats if size < MIB else max(self.repeats // 50, 3)
        self.run(name, "NPopenmpi", "-l", size, "-u", size, "-p", 0, "-n", repeats, "-o", file)
        return float(self.shell.run("cat", file).split()[2]) * 1e9

    def load(self, name: str, *arguments: str) -> dict[str, float]:
        output = self.run(name, LOAD, self.repeats, *arguments)
        lines = (line.split() for line in output.splitlines())
        return {words[0]: float(words[1]) for words in lines if len(words) == 2}

    def compare(self, place: str, names: Sequence[str], rounds: int) -> Samples:
        def allreduce(name: str) -> float:
            return self.load(name)["allreduce"]

        cases: dict[str, Callable[[str], float]] = {
            "latency": partial(self.netpipe, size=8), "bulk": partial(self.netpipe, size=MIB),
            "allreduce": allreduce}
        return alternate(rounds, {f"{place} {case}": {name: partial(run, name) for name in names}
                                  for case, run in cases.items()})


def between(shell: Shell, hosts: Sequence[str], agent: str, repeats: int) -> Launcher:
    """`agent` is the shell code that runs its input on the second host."""
    file = shell.write("rsh", f'#!/bin/sh\nshift; echo "$*" | {agent}\n')
    shell.run("chmod", "+x", file)
    return Launcher(shell, ["--host", ",".join(hosts), "--mca", "plm_rsh_agent", file,
                            "--mca", "plm_rsh_no_tree_spawn", "1", "-x", "DTS_CONFIG"], repeats)


def measure(options: Options) -> Samples:
    rounds = options.rounds or 7
    with namespaces.network() as network:
        pid = network.server.script("echo $$").strip()
        agent = (f"TMPDIR={network.server.scratch} nsenter --net --target {pid} "
                 "unshare --uts sh -c 'hostname there; exec sh'")
        samples = between(network.client, (namespaces.CLIENT[1], namespaces.SERVER[1]), agent,
                          5000).compare("tcp", (OWN, OFI_TCP, OMPI_TCP), rounds)
        local = Launcher(network.client, ["--oversubscribe"], 20000)
        samples |= local.compare("local", (OWN, SHARED), rounds)
        matches = [local.load(OWN, "match") for _ in range(rounds)]
    return samples | {count: [each[count] for each in matches] for count in ("few", "many")}


def ratios(samples: Samples, case: str, peers: Sequence[str]) -> float:
    """dts's time over that of the fastest peer."""
    return max(ratio(samples[f"{case}/{OWN}"], samples[f"{case}/{peer}"]).median for peer in peers)


def times_table(samples: Samples, places: Mapping[str, str]) -> str:
    return table(["", "8 B one way, µs", "1 MiB, MB/s", "Allreduce of 8 KiB, µs"], [
        [f"{title}: {name}", spread(samples[f"{place} latency/{name}"], 1e-3),
         spread([MIB / each * 1e3 for each in samples[f"{place} bulk/{name}"]]),
         spread(samples[f"{place} allreduce/{name}"], 1e-3)]
        for place, title in places.items() for name in WRAPPERS
        if f"{place} latency/{name}" in samples])


def report(samples: Samples) -> Report:
    latency, bulk = (ratios(samples, f"tcp {case}", (OFI_TCP, OMPI_TCP))
                     for case in ("latency", "bulk"))
    local = ratios(samples, "local latency", (SHARED,))
    matching = ratio(samples["many"], samples["few"]).median
    return Report([
        Verdict(Target.MPI_TCP, f"{figure(latency)} of its latency", latency <= 1),
        Verdict(Target.MPI_TCP, f"{figure(1 / bulk)} of its bandwidth", bulk <= 1),
        Verdict(Target.MPI_ONE_HOST, figure(local), local <= 2),
        Verdict(Target.MPI_MATCHING, figure(matching), matching <= 2),
    ], [times_table(samples, {"tcp": "Two namespaces", "local": "One host"})])


SUITE = Suite("MPI over TCP paths and on one host", PROGRAMS, measure, report, by_default=False)
