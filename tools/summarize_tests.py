#!/usr/bin/env python3
"""Lists the test cases that failed or were skipped, then prints the totals.

ctest counts programs, and calls one passed even if most of its cases were skipped. This counts the
cases. FOLDER holds ctest's JUnit report, ctest.xml, and pytest's report NAME.xml for each ctest
test NAME that runs pytest. The cases of a cmocka program are read from its output.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

CMOCKA_OUTCOMES = {"OK": "passed", "FAILED": "failed", "ERROR": "failed", "SKIPPED": "skipped"}
CMOCKA_CASE = re.compile(
    r"^\[ RUN +\] (?P<name>[^\n]+)\n(?P<output>.*?)^\[ +(?P<outcome>\w+) +\] (?P=name)$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Case:
    name: str
    outcome: str  # passed, failed or skipped
    reason: str = ""  # of a skip


def cmocka_cases(program: str, output: str) -> Iterator[Case]:
    for case in CMOCKA_CASE.finditer(output):
        # SKIP_BECAUSE in tests/unit/unit.h prints this line.
        reason = re.search(r"^Skipped: (.*)", case["output"], re.MULTILINE)
        outcome = CMOCKA_OUTCOMES[case["outcome"]]
        yield Case(
            f"{program}: {case['name']}", outcome, reason[1] if reason else "no reason given"
        )


def pytest_cases(program: str, report: Path) -> Iterator[Case]:
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{program}: {case.get('name') if case.get('classname') else 'the whole file'}"
        skip = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            yield Case(name, "failed")
        elif skip is None:
            yield Case(name, "passed")
        else:
            # For a whole file, the reason is only in the text: (path, line, 'Skipped: reason').
            of_file = re.search(r"Skipped: (.*)['\"]\)$", skip.text or "")
            yield Case(name, "skipped", of_file[1] if of_file else skip.get("message", ""))


def all_cases(folder: Path) -> Iterator[Case]:
    for test in ElementTree.parse(folder / "ctest.xml").iter("testcase"):
        program = test.attrib["name"]
        report = folder / f"{program}.xml"
        if report.exists():
            cases = list(pytest_cases(program, report))
        else:
            cases = list(cmocka_cases(program, test.findtext("system-out", "")))
        yield from cases
        # A program can fail outside its cases: it may crash, leak memory, or never start.
        explained = any(case.outcome == "failed" for case in cases)
        if not cases or (test.get("status") == "fail" and not explained):
            yield Case(f"{program}: the program did not end normally, or ran no case", "failed")


def print_group(heading: str, cases: list[Case]) -> None:
    if cases:
        print(heading, *(f"    {case.name}" for case in cases), sep="\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument(
        "--allowed-skips",
        metavar="REGEX",
        default=".*",
        help="fail on a skip unless this matches its whole reason; '' allows no skip",
    )
    arguments = parser.parse_args()

    cases = list(all_cases(arguments.folder))
    skipped = [case for case in cases if case.outcome == "skipped"]
    any_forbidden = False
    for reason in sorted({case.reason for case in skipped}):
        allowed = arguments.allowed_skips and re.fullmatch(arguments.allowed_skips, reason, re.S)
        any_forbidden |= not allowed
        heading = "Skipped" if allowed else "Skipped, which this run does not allow"
        print_group(f"{heading}: {reason}", [case for case in skipped if case.reason == reason])
    print_group("Failed:", [case for case in cases if case.outcome == "failed"])
    totals = Counter(case.outcome for case in cases)
    print(f"{totals['passed']} passed, {totals['failed']} failed, {totals['skipped']} skipped")
    return 1 if totals["failed"] or any_forbidden or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
