"""Prints "PASS|FAIL|SKIP TARGET CASE" for each test case in a file of Bazel's JSON build events.

The events name only this run's XML reports, whereas bazel-testlogs also keeps stale ones.
"""

import json
import sys
import xml.etree.ElementTree as xml
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote


def verdict_of(case: xml.Element) -> str:
    parts = {child.tag for child in case}
    if parts & {"failure", "error"}:
        return "FAIL"
    return "SKIP" if "skipped" in parts or case.get("status") == "notrun" else "PASS"


def read_report(target: str, report: Path) -> Iterator[str]:
    """Reads a report of GoogleTest's or of Bazel's. One that is not valid XML is a failure."""
    try:
        root = xml.fromstring(report.read_text(errors="replace"))
    except xml.ParseError as error:
        yield f"FAIL {target} has an unreadable report: {error}"
        return
    for case in root.iter("testcase"):
        name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
        yield f"{verdict_of(case)} {target} {name}"


def read_event(event: dict[str, Any]) -> list[str]:
    target, result = event["id"]["testResult"]["label"], event["testResult"]
    reports = [Path(unquote(output["uri"].removeprefix("file://")))
               for output in result.get("testActionOutput", []) if output["name"] == "test.xml"]
    lines = [line for report in reports if report.is_file() for line in read_report(target, report)]
    # A binary can crash or leak after it has written a clean report.
    if result.get("status") != "PASSED" and not any(line.startswith("FAIL ") for line in lines):
        lines.append(f"FAIL {target} {result.get('status', 'NO_STATUS')}")
    return lines


def main(events: Path) -> None:
    with events.open() as file:
        for event in map(json.loads, file):
            for line in read_event(event) if "testResult" in event else ():
                print(line)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
