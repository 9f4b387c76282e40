"""Takes the examples out of the documentation, and runs them."""

import os
import re
import shutil
import subprocess

import pytest
from support import ROOT


def example(page, language):
    """The one code block of that language in a page of docs/."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    (block,) = re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return block


def saved_example(page, name):
    """The code block that follows `<!-- file: NAME -->`."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.search(rf"<!-- file: {name} -->\n```\w*\n(.*?)```", text, re.DOTALL)[1]


def need(program):
    """Skips the test if a program is not installed."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def run(*command, env=None, **options):
    """Runs a command that must succeed, and returns its standard output."""
    result = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        **options,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
