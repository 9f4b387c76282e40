"""The hook of conftest.py that keeps a test from being skipped unnoticed."""

import os
import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.parametrize(("allowed", "status"), [("a|TOGGUF_CORPUS is not set", 0), ("", 1)])
def test_only_an_allowed_skip_passes(allowed, status):
    env = os.environ | {"TOGGUF_CORPUS": "", "TOGGUF_ALLOWED_SKIPS": allowed}
    files = ["tests/e2e/read/test_vectors.py", "tests/e2e/project/test_check_layers.py"]
    command = [sys.executable, "-B", "-m", "pytest", "-pno:cacheprovider", "-kcorrect_tree", *files]
    result = subprocess.run([*command, "-n1"], cwd=ROOT, env=env, capture_output=True, text=True)
    assert result.returncode == status and "1 passed, 1 skipped" in result.stdout
