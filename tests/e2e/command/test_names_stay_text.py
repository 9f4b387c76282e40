"""No name from a file controls the terminal, starts a line, or gives a CI runner a command."""

import json
import os
import re
import subprocess
import unicodedata

import numpy as np
import pytest
from containers import save_gguf
from support import PROGRAM, report, save_safetensors, weights

NAMES = [
    "x\nerror: forged\rerror: forged",
    "\x1b]0;title\x07\x9b2J\x7f\x85",
    "a\u202eb\u2066c\u2028d\U000e0041",
    "::error::forged",
    "\u3000 ::error::forged",
    "a ##[error]forged ###vso[task.complete]",
]
COMMANDS = [
    "inspect {source} -v",
    "inspect {source}.cut -v",
    "inspect {source}.missing",
    "convert {source} -n",
    "convert {source} -n --strict",
    "convert {source}.nan -o out.gguf",
    "convert {source} -n --donor donor.gguf",
    "convert {source} -n -t {source}",
    "batch {source} {source}.cut -o out -n -v",
    "verify {source}.gguf --source {source} -v",
]


def run(arguments, folder):
    done = subprocess.run([*PROGRAM, *arguments], capture_output=True, cwd=folder)
    return (done.stdout + b"\n" + done.stderr).decode("utf-8")


def assert_only_text(printed):
    categories = {unicodedata.category(character) for character in printed.replace("\n", "")}
    assert not categories & {"Cc", "Cf", "Zl", "Zp"}, printed
    assert not re.search(r"(?m)^\s*(error: forged|::)|##\w*\[", printed), printed


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
def test_in_tensors_metadata_and_file_names(name, tmp_path):
    tensors = {name: weights(0, 4, 32)}
    content = save_safetensors(tmp_path / name, tensors, {name: name}).read_bytes()
    (tmp_path / f"{name}.cut").write_bytes(content[:-1])
    save_safetensors(tmp_path / f"{name}.nan", {name: np.full((4, 32), np.nan, np.float32)})
    save_gguf(tmp_path / f"{name}.gguf", {name: weights(1, 4, 32)})
    save_gguf(tmp_path / "donor.gguf", {name: weights(1, 8, 32)})
    for command in COMMANDS:
        arguments = [word.format(source=name) for word in command.split()]
        assert_only_text(run(arguments, tmp_path))
        assert_only_text(run([*arguments, "--json"], tmp_path))
    document = report("inspect", tmp_path / name)
    assert document["tensors"][0]["name"] == name and document["metadata"] == {name: name}


def test_bytes_that_are_not_utf8(tmp_path):
    name = os.fsdecode(b"a\x9b2Jb")
    assert "a?2Jb" in run(["inspect", name], tmp_path)
    assert "a\ufffd2Jb" in json.dumps(report("inspect", name, status=1), ensure_ascii=False)


def test_ordinary_names_are_shown_as_they_are(tmp_path):
    name = "模型 café #1 a::b"
    save_safetensors(tmp_path / name, {name: weights(0, 4, 32)})
    assert run(["inspect", name, "-v"], tmp_path).count(name) >= 2
