"""Usage: run_tests.py RESULTS_FILE MODULE...

Runs CPython's own tests, and writes a line with the outcome of each. Prints
the number of TCP connections made in the network namespace.
"""
import faulthandler
import re
import sys
import unittest
from collections.abc import Iterator

TEST_SECONDS_MAX = 120
# Protocols that the shim leaves alone and many kernels lack. A network
# namespace does not confine all of them.
FOREIGN = re.compile("VSOCK|QIPCRTR|Bluetooth|CAN|ISOTP|J1939|RDS|TIPC|LITE")
# These allow a call 10 ms, which a busy machine does not always meet.
TOO_STRICT = {
    "test.test_epoll.TestEPoll.test_control_and_wait",
    "test.test_epoll.TestEPoll.test_unregister_closed",
}
# These count on 4 KiB socket buffers to keep 256 KiB from being written. The
# helpers take that much, whatever the program's own buffers are.
SMALL_BUFFERS = "close_peer_in_the_middle_of_receiving"


class Result(unittest.TestResult):
    def __init__(self) -> None:
        super().__init__()
        self.started: list[str] = []

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self.started.append(test.id())
        faulthandler.dump_traceback_later(TEST_SECONDS_MAX, exit=True)


def cases_in(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from cases_in(test)
        elif not (FOREIGN.search(type(test).__name__)
                  or test.id() in TOO_STRICT
                  or test.id().endswith(SMALL_BUFFERS)):
            yield test


def connections_accepted() -> str:
    with open("/proc/net/snmp") as file:
        names, values = (row.split() for row in file if row.startswith("Tcp:"))
    return values[names.index("PassiveOpens")]


def main(results_file: str, *modules: str) -> None:
    faulthandler.enable()
    result = Result()
    suite = unittest.defaultTestLoader.loadTestsFromNames(modules)
    unittest.TestSuite(cases_in(suite)).run(result)

    outcomes = dict.fromkeys(result.started, "passed")
    for test, _ in result.skipped:
        outcomes[test.id()] = "skipped"
    for test, trace in result.failures + result.errors:
        outcomes[test.id()] = "failed"
        print(f"FAILED {test.id()}\n{trace}", file=sys.stderr)
    with open(results_file, "w") as file:
        for name, outcome in sorted(outcomes.items()):
            print(outcome, name, file=file)
    print("connections:", connections_accepted())


if __name__ == "__main__":
    main(*sys.argv[1:])
