"""The suite's statistics, parsers, verdicts and page. Nothing here is timed."""

import contextlib
import dataclasses
import io
import tempfile
import unittest
import xml.etree.ElementTree as xml
from functools import partial
from pathlib import Path
from unittest import mock

import main
import rdma_peers
import sockets
import suite_false_switch
import suite_in_order
import suite_peers
import suite_roce
import suite_steady
import suite_sweep
from hosts import Failure, Shell
from loads import Load, Request
from model import SETTINGS, Plot, Report, Suite, Verdict
from page import Page, Result, replace_part, summary
from stats import Samples, Spread, alternate, figure, ratio, size_name, spread, turns
from targets import Target

PERFTEST = """\
 #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]
 65536      50               0.00               12.50  \t\t   0.000199
"""
UCX = """\
iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr
  50,13.000,5509.400,5000.000,11.34,12.50,185,200
"""


class Statistics(unittest.TestCase):
    def test_contenders_take_turns_to_go_first(self) -> None:
        order: list[str] = []

        def run(name: str) -> float:
            order.append(name)
            return len(order)

        samples = alternate(3, {"x": {name: partial(run, name) for name in "abc"},
                                "y": {"d": partial(run, "d")}})
        self.assertEqual("".join(order), "abcd" "bcad" "cabd")
        self.assertEqual(samples["x/a"], [1, 7, 10])
        self.assertEqual("".join(turns(3, ["a", "b"])), "ab" "ba" "ab")

    def test_a_spread_ignores_an_outlier(self) -> None:
        self.assertEqual(str(spread([900, 2, 1, 4, 3], 10)), "30.0 (20.0 to 40.0)")
        self.assertEqual(str(spread([7])), "7.00")

    def test_ratios_are_taken_within_rounds(self) -> None:
        self.assertEqual(ratio([2, 20, 3], [1, 10, 30]).median, 2)
        self.assertRaises(ValueError, ratio, [1, 2], [1])

    def test_numbers_are_short(self) -> None:
        self.assertEqual([figure(x) for x in (0, 0.98765, 9.999, 12345.6)],
                         ["0", "0.988", "10.0", "12,346"])
        self.assertEqual([size_name(x) for x in (0, 1536, 4096, 1 << 20)],
                         ["0 B", "1536 B", "4 KiB", "1 MiB"])


class Peers(unittest.TestCase):
    def test_their_megabytes_are_binary(self) -> None:
        self.assertEqual(rdma_peers.parse_perftest(PERFTEST, 65536), 5e6)
        self.assertEqual(rdma_peers.parse_ucx("a warning\n" + UCX, 65536), 5e6)

    def test_no_rate_is_a_failure(self) -> None:
        for parse, good in ((rdma_peers.parse_perftest, PERFTEST), (rdma_peers.parse_ucx, UCX)):
            for output in ("", good.splitlines()[0], good.replace("12.50", "0.00")):
                self.assertRaises(Failure, parse, output, 65536)
        self.assertRaises(Failure, rdma_peers.parse_perftest, PERFTEST, 4096)


class Shells(unittest.TestCase):
    def setUp(self) -> None:
        self.shell = self.enterContext(contextlib.closing(Shell("here")))

    def test_arguments_arrive_whole_and_failures_carry_the_output(self) -> None:
        self.assertEqual(self.shell.run("printf", "<%s>", "a b", "$(c)'"), "<a b><$(c)'>")
        self.assertRaisesRegex(Failure, "(?s)status 3.*\nwhy", self.shell.script,
                               "echo why >&2; (exit 3)")

    def test_a_job_ends_with_its_block(self) -> None:
        with self.shell.start("sh", "-c", "echo pid $$; exec cat") as job:
            pid = job.expect("pid").split()[1]
            self.assertEqual(job.expect("b", after="abc"), "abc")
        self.assertFalse(Path("/proc", pid).exists())

    def test_a_job_that_dies_is_quoted_and_spares_the_shell(self) -> None:
        with self.shell.start("echo", "no device") as job:
            self.assertRaisesRegex(Failure, "ready'\nno device", job.expect, "ready")
            self.assertRaises(Failure, job.expect, "took", after="a request")
        self.assertEqual(self.shell.run("echo", "alive"), "alive\n")

    def test_a_turn_with_a_switch_is_repeated_but_not_for_ever(self) -> None:
        script = "read; echo took 0; read; echo took 5; while read; do echo took 0; done"
        with self.shell.start("bash", "-c", script) as job:
            load = Load(job, [], [])
            self.assertEqual((load.nanoseconds(Request("read", 64, 1, 9)), load.repeats), (5, 1))
            self.assertRaisesRegex(Failure, "left", load.nanoseconds, Request("read", 64, 1, 9))

    def test_an_answer_is_found_among_log_lines(self) -> None:
        script = "read; echo a warning >&2; echo 3 40; read; echo read: Connection reset"
        with (self.shell.start("bash", "-c", script) as job,
              contextlib.redirect_stderr(io.StringIO())):
            self.assertEqual(sockets.ask(job, "trips 1"), (3, 40))
            self.assertRaises(Failure, sockets.ask, job, "trips 1")


class Limits(unittest.TestCase):
    def test_an_idle_datagram_peer_takes_under_2_kib_and_no_descriptor(self) -> None:
        def failures(case: str, changes: Samples) -> int:
            samples = {"heap": [9, 2047.], "pinned": [0., 0], "resident": [3000.], "kernel": [0.],
                       "first heap": [1.], "first descriptors": [16.], "descriptors": [16.]}
            named = {f"{case}/{name}": values for name, values in (samples | changes).items()}
            return len(suite_peers.report(named).failures)

        self.assertEqual(failures("datagram, dialling", {}), 0)
        self.assertEqual(failures("datagram, dialling", {"pinned": [0, 1]}), 1)
        self.assertEqual(failures("datagram, accepting", {"descriptors": [17]}), 1)
        self.assertEqual(failures("tcp, accepting", {"descriptors": [10001]}), 0)

    def test_a_count_over_its_ceiling_fails(self) -> None:
        samples = {f"{verb} {size}": [0.] for verb in suite_in_order.VERBS
                   for size in suite_in_order.SIZES}
        with mock.patch.dict(suite_in_order.CEILINGS, {"put 65536": 9}):
            self.assertFalse(suite_in_order.report(samples | {"put 65536": [9]}).failures)
            self.assertTrue(suite_in_order.report(samples | {"put 65536": [10]}).failures)

    def test_one_switch_fails_a_steady_run(self) -> None:
        samples = {"All/seconds": [12.], "All/operations": [9.]}
        self.assertFalse(suite_steady.report(samples | {"All/switches": [0]}).failures)
        self.assertTrue(suite_steady.report(samples | {"All/switches": [1]}).failures)

    def test_every_setting_has_an_option_and_a_suite(self) -> None:
        self.assertEqual({key for suite in main.find_suites().values() for key in suite.settings},
                         set(SETTINGS))


class Verdicts(unittest.TestCase):
    @staticmethod
    def roce(changes: Samples) -> list[bool]:
        samples = {f"{case}/{name}": [100.0] for name in ("dts", *suite_roce.PEERS)
                   for case in (*suite_roce.STREAMS, *suite_roce.LATENCIES)}
        return [v.met for v in suite_roce.report(samples | {"repeats": [0.]} | changes).verdicts]

    def test_one_slow_case_misses_a_roce_target(self) -> None:
        self.assertEqual(self.roce({}), [True, True, True])
        self.assertEqual(self.roce({"Read, 1 MiB/dts": [102]}), [True, False, True])
        self.assertEqual(self.roce({"Write, 4 KiB/perftest": [96]}), [False, True, True])
        self.assertEqual(self.roce({"Read/dts": [106]}), [True, True, False])

    def test_only_ten_minutes_with_no_switch_meet_the_target_on_false_switches(self) -> None:
        def judge(seconds: float, switches: float) -> tuple[bool, bool]:
            report = suite_false_switch.report(
                {"seconds": [seconds], "switches": [switches], "trips": [9], "stall_ms": [1]})
            return report.verdicts[0].met, bool(report.failures)

        self.assertEqual(judge(600, 0), (True, False))
        self.assertEqual(judge(60, 0), (False, False))
        self.assertEqual(judge(600, 1), (False, True))

    def test_the_sweep_heeds_every_verb(self) -> None:
        def columns(*rows: list[float]) -> list[list[Spread]]:
            return [[spread([value]) for value in row] for row in rows]

        gain, near = suite_sweep.largest_gain, suite_sweep.smallest_near_best
        self.assertEqual(gain([1, 2, 3, 4], columns([.5, .6, .7, .8], [.9, 1.3, 2, 1])), 2)
        self.assertEqual(gain([1, 2], columns([.5, 1.02])), 2)
        self.assertIsNone(gain([1, 2], columns([1.07, .96])))
        self.assertEqual(gain([1, 2], columns([2, .5])), 0)
        self.assertEqual(near([1, 2, 3, 4], columns([2, 1, 1, 1], [2, 1.2, .93, .9])), 3)
        self.assertEqual(near([1, 2], columns([1, 1.2], [1.5, 1])), 2)

    def test_a_row_is_met_only_if_all_its_parts_are(self) -> None:
        rows = summary([Verdict(Target.ROCE_BANDWIDTH, "a", True),
                        Verdict(Target.ROCE_BANDWIDTH, "b", False),
                        Verdict(Target.ROCE_LATENCY, "c", True)]).splitlines()[2:]
        self.assertEqual([row.split("|", 3)[3] for row in rows],
                         [" a; b | **No** |", " c | Yes |"]
                         + [" Not measured |  |"] * (len(Target) - 2))


class Pages(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_a_part_is_replaced_in_place_or_added(self) -> None:
        text = replace_part("top\n", "x", "X", "old") + "bottom\n"
        self.assertEqual(replace_part(text, "x", "X", "new"), text.replace("old", "new"))
        self.assertRaises(ValueError, replace_part, "<!-- bench:x -->\nprose", "x", "X", "")

    def test_one_suite_redraws_only_its_part_and_the_summary(self) -> None:
        def report(target: Target, samples: Samples) -> Report:
            return Report([Verdict(target, f"sum {samples['n']}", True)],
                          [f"part {samples['n']}", Plot(target.name, "It's <a>", "u", ["g"],
                                                        {"s": [spread(samples["n"])]}, 1)])

        one = Suite("One", [], lambda _: {}, partial(report, Target.TCP_RATE))
        two = dataclasses.replace(one, report=partial(report, Target.RESENDS))
        page = Page(self.directory, {"one": one, "two": two})
        for value, names in ((1, ["one", "two"]), (2.5, ["two"])):
            page.save("one", Result("m", "d", {"n": [value]}))
            page.save("two", Result("m", "d", {"n": [value * 10]}))
            page.render(names)
        self.assertRegex(page.path.read_text(),
                         r"(?s)sum \[2.5\].*sum \[25.0\].*part \[1.0\].*part \[25.0\]")
        self.assertIn("It's <a>", xml.parse(self.directory / "images/RESENDS.svg").getroot()
                      .itertext())

    def test_the_manual_shows_the_saved_results(self) -> None:
        suites = main.find_suites()
        manual, copy = Page(Path("docs"), suites), Page(self.directory, suites)
        for name, result in manual.results().items():
            copy.save(name, result)
        copy.path.write_text(manual.path.read_text())
        copy.render(suites)
        self.assertEqual(copy.path.read_text(), manual.path.read_text(),
                         "run tools/dev bench --render")
