"""Runs Open MPI jobs over dts and over its peers."""

import contextlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hosts import Shell, wait_until
from model import DTS, DTS_TARGET, ROOT

PROGRAMS = [DTS_TARGET, "//frontends/libfabric:libdts-fi.so", "//tools/bench:mpi_load"]
LOAD = "bazel-bin/tools/bench/mpi_load"


def over_libfabric(provider: str, *variables: str) -> list[str]:
    return ["env", "OMPI_MCA_pml=cm", "OMPI_MCA_mtl=ofi", f"FI_PROVIDER={provider},ofi_rxm",
            f"OMPI_MCA_mtl_ofi_provider_include={provider};ofi_rxm", *variables]


def over_btl(name: str) -> list[str]:
    return ["env", "OMPI_MCA_pml=ob1", f"OMPI_MCA_btl=self,{name}",
            "OMPI_MCA_btl_tcp_if_include=eth0"]


OWN, SHARED = "dts", "Open MPI's shared memory"
OFI_TCP, OMPI_TCP, VERBS = "`tcp;ofi_rxm`", "Open MPI's TCP", "`verbs;ofi_rxm`"
# What each rank runs under. Each fails if its transport is missing, so none can fall back.
WRAPPERS = {OWN: [str(ROOT / DTS), "run", "--"], SHARED: over_btl("vader"),
            OFI_TCP: over_libfabric("tcp", "FI_TCP_IFACE=eth0"), OMPI_TCP: over_btl("tcp"),
            VERBS: over_libfabric("verbs", "FI_VERBS_IFACE=eth0", "FI_UNIVERSE_SIZE=16")}


def figures_in(output: str) -> dict[str, float]:
    lines = (line.split() for line in output.splitlines())
    return {words[0]: float(words[1]) for words in lines if len(words) == 2 and words[1].isdigit()}


@dataclass(frozen=True)
class Launcher:
    shell: Shell  # Rank 0's.
    options: Sequence[object]

    def command(self, name: str, *program: object) -> list[object]:
        return ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none", "--oversubscribe",
                *self.options, *WRAPPERS[name], *program]

    def netpipe(self, name: str, size: int, repeats: int) -> float:
        """Nanoseconds one way."""
        file = f"{self.shell.scratch}/netpipe"
        self.shell.run(*self.command(name, "NPopenmpi", "-l", size, "-u", size, "-p", 0,
                                     "-n", repeats, "-o", file))
        # Its time has only two digits for shared memory. Its rate is in units of 2^20 bits.
        return size * 8e9 / 2**20 / float(self.shell.run("cat", file).split()[1])

    def load(self, name: str, mode: str, steps: int) -> dict[str, float]:
        return figures_in(self.shell.run(*self.command(name, LOAD, mode, steps)))

    def paths(self) -> set[str]:
        """Those that carry the connections on rank 0's host."""
        stats = json.loads(self.shell.run(DTS, "stat", "--json"))
        return {connection["path"] for connection in stats["connections"]}

    def through_cut(self, size: int, first: str,
                    cut: Callable[[], contextlib.AbstractContextManager[object]],
                    *wrapper: str) -> dict[str, float]:
        """Runs checked all-to-alls over dts until every connection has left the path `first`."""
        stop = f"{self.shell.scratch}/stop"
        self.shell.run("rm", "-f", stop)
        with self.shell.start(*self.command(OWN, *wrapper, LOAD, "all", stop, size)) as job:
            job.expect("running")
            wait_until(lambda: self.paths() == {first}, f"the job is not on {first}", 1)
            with cut():
                wait_until(lambda: first not in self.paths(), f"the job stays on {first}", 1)
                self.shell.run("touch", stop)
                return figures_in(job.finish())


def between(shells: Sequence[Shell], file: str, agent: str, hosts: str) -> list[object]:
    """The options for two hosts, which must both have `file`.

    `agent` is the shell code that runs its input on the second host.
    """
    for shell in shells:
        shell.run("install", shell.write("rsh", f'#!/bin/sh\nshift; echo "$*" | {agent}\n'), file)
    return ["--host", hosts, "--mca", "plm_rsh_agent", file, "-x", "DTS_CONFIG"]
