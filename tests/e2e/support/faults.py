"""Runs the build of the program that fails on request (see ../faults/faults.c)."""

import os
import re
import subprocess

import pytest
from support import BUILD, SANITIZED

FAULTY = BUILD / "togguf_faulty"


def start_faulty(fault, *arguments, **options):
    if not FAULTY.exists():
        pytest.skip("failures are injected on Linux only")
    return subprocess.Popen(
        [FAULTY, *map(str, arguments)],
        env={**os.environ, "TOGGUF_FAULT": fault},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        **options,
    )


def run_faulty(fault, *arguments, **options):
    """Returns the exit status, stderr, and the counts of calls and leaks."""
    process = start_faulty(fault, *arguments, **options)
    _, errors = process.communicate()
    assert "Sanitizer" not in errors and "runtime error" not in errors, f"{fault}: {errors}"
    counts = re.findall(r"\b(allocation|read|write|leaked)=(-?\d+)", errors)
    return process.returncode, errors, {kind: int(count) for kind, count in counts}


OLDER = b"an older output"

# Under a sanitizer each run is slow, and an arena calls malloc for every allocation.
MOST_RUNS = 60 if SANITIZED else 100


def fail_each_call(kind, folder, source, *options, most_runs=MOST_RUNS, at_ends=0):
    output = folder / "out.gguf"
    command = ["convert", source, "-o", output, "--force", "--json", "-j1", *options]
    status, errors, counts = run_faulty("", *command)
    assert (status, counts["leaked"]) == (0, 0), errors
    assert counts[kind] > 0
    output.write_bytes(OLDER)
    before = sorted(folder.iterdir())
    # The last two writes finish the work. They have tests of their own, below.
    last = counts[kind] - 2 * (kind == "write")
    sampled = set(range(last, 0, -(counts[kind] // most_runs + 1)))
    ends = {call for call in range(1, last + 1) if call <= at_ends or call > last - at_ends}
    for call in sorted(sampled | ends):
        status, errors, after = run_faulty(f"{kind}:{call}", *command)
        context = f"{kind} {call} of {counts[kind]}: {errors}"
        assert status == 1, context
        cause = {"allocation": "out of memory", "read": "can't read", "write": "No space"}[kind]
        assert "error:" in errors and cause in errors, context
        assert after["leaked"] == 0, context
        assert sorted(folder.iterdir()) == before and output.read_bytes() == OLDER, context
