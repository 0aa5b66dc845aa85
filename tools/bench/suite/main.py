"""The command line of `tools/dev bench`."""

import argparse
import contextlib
import datetime
import importlib
import ipaddress
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import hosts
import remote
from hosts import Failure, Pair
from model import ROOT, SETTINGS, Options, Suite
from page import Page, Result


def find_suites() -> dict[str, Suite]:
    modules = {file.stem.removeprefix("suite_"): importlib.import_module(file.stem)
               for file in sorted(Path(__file__).parent.glob("suite_*.py"))
               if not file.stem.endswith("_test")}
    return {name + suffix: getattr(module, variable) for name, module in modules.items()
            for suffix, variable in (("", "SUITE"), ("_lab", "LAB_SUITE"))
            if hasattr(module, variable)}


def say(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr, flush=True)


def count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 1 to 999999")
    return int(text)


def two_hosts(text: str) -> list[str]:
    names = text.split(",")
    if len(names) != 2 or not all(re.fullmatch(r"\w[\w.@:-]*", name) for name in names):
        raise argparse.ArgumentTypeError(f"'{text}' is not two hosts with a comma between")
    return names


def two_addresses(text: str) -> list[str]:
    try:
        first, second = map(ipaddress.IPv4Address, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not two IPv4 addresses with a comma between") from None
    return [str(first), str(second)]


def add_settings(parser: argparse.ArgumentParser, suites: dict[str, Suite]) -> None:
    group = parser.add_argument_group("for some suites only")
    for key, text in SETTINGS.items():
        defaults = {name: s.settings[key] for name, s in suites.items() if key in s.settings}
        if all(default is False for default in defaults.values()):
            group.add_argument(f"--{key}", dest=key, action="store_const", const=True,
                               help=f"{text} ({', '.join(defaults)})")
        else:
            listing = ", ".join(f"{name}: {default}" for name, default in defaults.items())
            group.add_argument(f"--{key}", dest=key, type=count, metavar="N",
                               help=f"{text} ({listing})")


def parse(suites: dict[str, Suite]) -> argparse.Namespace:
    listing = "".join(f"  {name:13}{suite.title}{'' if suite.by_default else ' (only if named)'}\n"
                      for name, suite in suites.items())
    parser = argparse.ArgumentParser(
        prog="tools/dev bench", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measures dts beside its peers, and writes docs/performance.md.",
        epilog=f"suites:\n{listing}\nexamples:\n  tools/dev bench tcp --out figures\n"
               "  tools/dev bench --hosts one,two --addresses 192.0.2.1,192.0.2.2 --out figures")
    parser.add_argument("names", nargs="*", metavar="SUITE")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write there instead of docs/")
    parser.add_argument("--rounds", type=count, metavar="N", help="instead of each suite's own")
    parser.add_argument("--no-build", action="store_true", help="use bazel-bin as it is")
    parser.add_argument("--render", action="store_true", help="only redraw the saved results")
    add_settings(parser, suites)
    group = parser.add_argument_group("between two real hosts")
    group.add_argument("--hosts", type=two_hosts, metavar="A,B", help="the client and the server")
    group.add_argument("--addresses", type=two_addresses, metavar="A,B",
                       help="theirs on the link to measure; they also select the RDMA devices")
    group.add_argument("--standby", type=two_addresses, metavar="A,B",
                       help="theirs for the TCP standby, if it is on another link")
    group.add_argument("--ssh", type=shlex.split, default=["ssh"], metavar="COMMAND")
    arguments = parser.parse_intermixed_args()
    if arguments.hosts and not (arguments.addresses and arguments.out):
        parser.error("--hosts needs --addresses and --out")
    if (arguments.addresses or arguments.standby) and not arguments.hosts:
        parser.error("--addresses and --standby need --hosts")
    for name in arguments.names:
        if name not in suites:
            parser.error(f"no suite is called '{name}'; there are {', '.join(suites)}")
        if arguments.hosts and not suites[name].between_hosts:
            parser.error(f"'{name}' runs on one host, so leave out --hosts")
    arguments.settings = {key: value for key in SETTINGS if (value := getattr(arguments, key))}
    for key in arguments.settings:
        if not any(key in suites[name].settings for name in arguments.names):
            parser.error(f"--{key} applies to none of the suites named")
    return arguments


def describe(host: hosts.Host) -> str:
    cores, model = host.shell.script(
        "nproc; grep -m1 'model name' /proc/cpuinfo || uname -m").splitlines()
    return f"{cores} cores of {model.rpartition(': ')[2]}"


def machines(pair: Pair | None) -> str:
    if pair:
        return "two hosts, with " + " and ".join(map(describe, (pair.client, pair.server)))
    with hosts.loopback() as here:
        return describe(here.client)


@contextlib.contextmanager
def realtime() -> Iterator[None]:
    """The programs that start in the block inherit the priority."""
    policy, priority = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    except PermissionError:
        raise Failure("--realtime needs root") from None
    try:
        yield
    finally:
        os.sched_setscheduler(0, policy, priority)


def run(name: str, suite: Suite, arguments: argparse.Namespace, pair: Pair | None,
        page: Page) -> bool:
    say(f"{name}: measuring")
    began = time.monotonic()
    given = {key: value for key, value in arguments.settings.items() if key in suite.settings}
    try:
        with realtime() if "realtime" in given else contextlib.nullcontext():
            samples = suite.measure(Options(arguments.rounds, pair, {**suite.settings, **given}))
    except (Failure, subprocess.SubprocessError, OSError) as failure:
        say(f"{name} failed, and its part is left as it was: {failure}")
        return False
    flags = " ".join(f"--{key}" if value is True else f"--{key} {value}"
                     for key, value in {"rounds": arguments.rounds, **given}.items() if value)
    machine = machines(pair) + (f", with `{flags}`" if flags else "")
    page.save(name, Result(machine, str(datetime.date.today()), samples))
    page.render([name])
    report = suite.report(samples)
    if not report.verdicts:  # The summary will show nothing of this suite.
        print(*(block for block in report.blocks if isinstance(block, str)), sep="\n\n", flush=True)
    for problem in report.failures:
        say(f"{name} failed: {problem}")
    say(f"{name}: took {time.monotonic() - began:.0f} s")
    return not report.failures


def main() -> int:
    suites = find_suites()
    arguments = parse(suites)
    page = (Page(arguments.out.resolve(), suites) if arguments.out
            else Page(ROOT / "docs", suites, ROOT / "README.md"))
    ssh = ["env", "-C", os.getcwd(), *arguments.ssh]  # Its arguments may name files.
    os.chdir(ROOT)
    if arguments.render:
        print(page.render(arguments.names or suites))
        return 0

    names = arguments.names or [name for name, suite in suites.items() if suite.by_default
                                and (suite.between_hosts or not arguments.hosts)]
    programs = sorted({program for name in names for program in suites[name].programs})
    if not arguments.no_build:
        subprocess.run(["bazel", "build", *programs], check=True)
    with (remote.over_ssh(ssh, arguments.hosts, arguments.addresses,
                          arguments.standby or arguments.addresses, programs)
          if arguments.hosts else contextlib.nullcontext()) as pair:
        passed = [run(name, suites[name], arguments, pair, page) for name in names]
    overview = page.render([])
    if any(suites[name].by_default for name in names):
        print(overview)
    say(f"the tables are in {page.path}")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, subprocess.SubprocessError, OSError) as problem:
        sys.exit(f"bench: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
