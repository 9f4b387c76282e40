"""tools/summarize_tests.py, on the reports of a real ctest run of pytest and cmocka programs."""

import subprocess
import sys

import pytest
from pages import run
from support import ROOT

UNIT = """
#include "unit.h"
static void passes(void **state) {}
static void skips(void **state) { SKIP_BECAUSE("no AVX2"); }
static void fails(void **state) { fail(); }
int main(int count, char **arguments) {
    const struct CMUnitTest good[] = {cmocka_unit_test(passes), cmocka_unit_test(skips)};
    const struct CMUnitTest bad[] = {cmocka_unit_test(fails), cmocka_unit_test(passes)};
    if (arguments[1][0] == 'b')
        return cmocka_run_group_tests(bad, NULL, NULL);
    return cmocka_run_group_tests(good, NULL, NULL) || arguments[1][0] == 'l';
}
"""
PYTHON = {
    "good": "def test_passes(): pass\ndef test_skips(): pytest.skip('no ggml')",
    "whole": "pytest.skip('no corpus', allow_module_level=True)",
    "bad": "def test_fails(): assert False",
}


def run_ctest(folder, unit_modes, python_files):
    """The mode "leak" stands for a program whose cases pass, but which then exits with 1."""
    (folder / "unit.c").write_text(UNIT)
    run("cc", "unit.c", "-I", ROOT / "tests/unit", "-lcmocka", "-o", "unit", cwd=folder)
    lines = [f"add_test(unit/{mode} ./unit {mode})" for mode in unit_modes]
    for name in python_files:
        (folder / f"{name}.py").write_text(f"import pytest\n{PYTHON[name]}")
        command = f'"{sys.executable}" -m pytest --junitxml=e2e/{name}.xml {name}.py'
        lines += [f"add_test(e2e/{name} {command})"]
        lines += [f"set_tests_properties(e2e/{name} PROPERTIES SKIP_RETURN_CODE 5)"]
    (folder / "CTestTestfile.cmake").write_text("\n".join(lines))
    subprocess.run(["ctest", "--output-junit", "ctest.xml"], cwd=folder, capture_output=True)
    return folder


def summarize(folder, *options):
    command = [sys.executable, ROOT / "tools/summarize_tests.py", folder, *options]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    return result.returncode, result.stdout.splitlines()


@pytest.fixture(scope="module")
def with_skips(tmp_path_factory):
    return run_ctest(tmp_path_factory.mktemp("skips"), ["good"], ["good", "whole"])


def test_each_skip_is_listed_under_its_reason(with_skips):
    assert summarize(with_skips) == (
        0,
        [
            "Skipped: no AVX2",
            "    unit/good: skips",
            "Skipped: no corpus",
            "    e2e/whole: the whole file",
            "Skipped: no ggml",
            "    e2e/good: test_skips",
            "2 passed, 0 failed, 3 skipped",
        ],
    )


@pytest.mark.parametrize(
    ("allowed", "status"), [("", 1), ("no corpus|no ggml", 1), ("no (corpus|ggml|AVX2)", 0)]
)
def test_a_skip_that_is_not_allowed_fails(with_skips, allowed, status):
    assert summarize(with_skips, "--allowed-skips", allowed)[0] == status


def test_failures_inside_and_outside_cases_are_counted(tmp_path):
    status, lines = summarize(run_ctest(tmp_path, ["bad", "leak"], ["bad"]))
    assert status == 1
    assert lines[lines.index("Failed:") + 1 :] == [
        "    unit/bad: fails",
        "    unit/leak: the program did not end normally, or ran no case",
        "    e2e/bad: test_fails",
        "2 passed, 3 failed, 1 skipped",
    ]
