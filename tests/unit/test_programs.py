"""Runs the cmocka programs of this folder, so that one run of pytest covers every test."""

import re
from pathlib import Path

import pytest
from pages import run
from support import BUILD

PROGRAMS = sorted(source.stem for source in Path(__file__).parent.glob("test_*.c"))


@pytest.mark.parametrize("program", PROGRAMS)
def test_program(program):
    output = run(BUILD / "tests" / program, cwd=BUILD / "tests")
    assert "[       OK ]" in output or "Skipped" in output
    if reasons := re.findall(r"^Skipped: (.*)", output, re.MULTILINE):
        pytest.skip(max(reasons, key=lambda reason: not reason.startswith("TOGGUF_")))
